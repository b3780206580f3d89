// One conversation: its messages, and how its run is going. It draws nothing.

// Keeps a value through a reload of this tab. A browser may refuse, and then the page goes on without.
function remember(name, value) {
  try {
    if (value) sessionStorage.setItem(ROOT + name, JSON.stringify(value));
    else sessionStorage.removeItem(ROOT + name);
  } catch {}
}

function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(ROOT + name));
  } catch {
    return null;
  }
}

const SEND_PROBLEMS = {
  conflict: "Your message was not sent, because this conversation is still busy or waiting.",
  invalid: "Your message was not sent, because it could not be accepted.",
  refused: "Your message was refused. You can change it and send it again.",
  failed: "Something went wrong, and your message was not sent. Please try again.",
  401: "Your message was not sent, because you are not signed in.",
  413: "Your message was not sent, because it is too long.",
};

class Chat {
  messages = [];
  // For each step that is running, the name of who takes it.
  steps = new Map();
  // What `GET /conversations/{id}` last gave.
  stored = null;
  problem = "";
  isFollowing = false;
  isOffline = false;
  isMissing = false;
  // Whether a request was settled since `stored` was read.
  isStale = false;
  #draft = null;
  #isOpen = true;
  // Whether the stream brings the run as it goes. Then it is ahead of the store.
  #isLive = false;
  #loads = 0;
  #connection = null;

  constructor(id, { isNew, onChange, onRunEnded, readInbox }) {
    Object.assign(this, { id, isNew, onChange, onRunEnded, readInbox });
    this.path = `conversations/${encodeURIComponent(id)}`;
    // A message that the server may not have yet. It keeps its id, so the server runs it only once.
    this.outgoing = recall(`outgoing/${id}`);
  }

  get isBusy() {
    return (
      Boolean(this.outgoing) ||
      this.isFollowing ||
      ["running", "interrupted"].includes(this.stored?.status)
    );
  }

  get draft() {
    return this.#draft ?? recall(this.#draftName) ?? "";
  }

  set draft(text) {
    remember(this.#draftName, (this.#draft = text));
  }

  get #draftName() {
    return this.isNew ? "draft" : `draft/${this.id}`;
  }

  send(workflow, text) {
    this.problem = this.draft = "";
    this.isNew = false;
    this.#setOutgoing({ id: newId(), workflow, text });
    this.#show(this.messages);
    this.#follow({ isFirstTry: true });
  }

  // Reads the stored conversation, and follows its run if it has one.
  async refresh() {
    if (this.#isLive) return;
    await this.#load();
    if (this.isBusy && this.#isOpen) this.#follow();
  }

  // `action` is "cancel" or "retry".
  async ask(action) {
    this.problem = "";
    try {
      await call(`${this.path}/${action}`, {});
    } catch (error) {
      if (error.status !== 409) this.problem = "That did not work. Please try again.";
    }
    this.onRunEnded();
  }

  // The run goes on in the server. A message that is still on its way is delivered first.
  close() {
    this.#isOpen = false;
    if (!this.outgoing) this.#connection?.abort();
  }

  async #load() {
    const load = ++this.#loads;
    const stored = await read(this.path).catch((error) => {
      if (error.status !== 404 && error.status !== 422) throw error;
      return null;
    });
    // Only the inbox tells whether it waits for the caller or for a reviewer.
    if (stored?.status === "waiting") await this.readInbox();
    if (load !== this.#loads || this.#isLive) return;
    if (stored?.status !== this.stored?.status) this.problem = "";
    this.stored = stored;
    this.isStale = false;
    this.isMissing = !stored && !this.outgoing;
    const messages = stored?.messages ?? [];
    // After a lost connection, half a reply stays on show until the whole one comes.
    const isAhead = ({ id, isPartial }) =>
      isPartial && !messages.some((message) => message.id === id);
    this.#show([
      ...messages,
      ...(stored?.status === "running" ? this.messages.filter(isAhead) : []),
    ]);
  }

  #show(messages) {
    const sent = this.outgoing;
    const isShown = !sent || messages.some((message) => message.id === sent.id);
    this.messages = isShown
      ? [...messages]
      : [...messages, { id: sent.id, role: "user", text: sent.text }];
    this.onChange();
  }

  #setOutgoing(message) {
    remember(`outgoing/${this.id}`, (this.outgoing = message));
  }

  async #follow({ isFirstTry = false } = {}) {
    if (this.isFollowing) return;
    this.isFollowing = true;
    for (let wait = 500; this.#isOpen || this.outgoing; wait = Math.min(wait * 2, 5000)) {
      try {
        const code = await this.#stream();
        isFirstTry = false;
        await this.#load();
        this.#settleOutgoing(code);
        break;
      } catch (error) {
        if (error instanceof Refusal) {
          // An earlier try may have arrived. Only once the caller has signed in can we know.
          if (isFirstTry || error.status !== 401) this.#settleOutgoing(error.status);
          break;
        }
        isFirstTry = false;
        this.isOffline = true;
        this.onChange();
        await pause(wait);
      }
    }
    this.isFollowing = this.isOffline = false;
    this.onChange();
    if (!this.isBusy) this.onRunEnded();
  }

  // A message that the server did not keep goes back to where it was typed.
  #settleOutgoing(code) {
    const sent = this.outgoing;
    this.#setOutgoing(null);
    if (!sent || !code || this.stored?.messages.some((message) => message.id === sent.id)) return;
    this.problem = SEND_PROBLEMS[code] ?? SEND_PROBLEMS.invalid;
    this.draft = [sent.text, this.draft].filter(Boolean).join("\n");
    this.#show(this.stored?.messages ?? []);
  }

  // Returns the code of the run's error, if it has one. Throws if the stream ends before the run.
  async #stream() {
    const sent = this.outgoing;
    const messages = sent ? [{ id: sent.id, role: "user", content: sent.text }] : [];
    this.#connection = new AbortController();
    try {
      for await (const event of runEvents(
        (sent ?? this.stored).workflow,
        this.id,
        messages,
        this.#connection,
      )) {
        this.isOffline = false;
        if (event.type === "RUN_FINISHED") return null;
        if (event.type === "RUN_ERROR") return event.code ?? "failed";
        this.#apply(event);
        if (!this.#isOpen && this.#isLive) return null;
        this.onChange();
      }
      throw new Error("The stream ended early.");
    } finally {
      this.#isLive = false;
      this.steps.clear();
    }
  }

  #apply(event) {
    const message = this.messages.findLast(({ id }) => id === event.messageId);
    switch (event.type) {
      case "STEP_STARTED":
        this.#isLive = true;
        this.steps.set(event.stepName, event.metadata?.agent_id ?? event.stepName);
        break;
      case "STEP_FINISHED":
        this.steps.delete(event.stepName);
        break;
      case "TEXT_MESSAGE_START":
        // A turn that had paused adds to its message.
        if (message) message.isPartial = true;
        else
          this.messages.push({
            id: event.messageId,
            role: "assistant",
            name: event.name,
            text: "",
            isPartial: true,
          });
        break;
      case "TEXT_MESSAGE_CONTENT":
        if (message) message.text += event.delta;
        break;
      case "TEXT_MESSAGE_END":
        if (message) message.isPartial = false;
        break;
      case "MESSAGES_SNAPSHOT":
        // It takes back any text that was refused or cancelled.
        this.#show(event.messages.map(({ content, ...rest }) => ({ ...rest, text: content })));
        break;
    }
  }
}
