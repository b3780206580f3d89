// Draws a chat: its messages, and one sentence on how its run is going.

const AND = new Intl.ListFormat("en", { type: "conjunction" });

// By the run's stop reason. A run that ended well needs no words.
const ENDINGS = {
  failed:
    "Something went wrong, and the reply was not finished. If you try again, it goes on from where it stopped.",
  limit:
    "This took more time or work than is allowed, so it was stopped. You can send a new message.",
  max_iterations: "This took more turns than are allowed, so it was stopped.",
  incomplete: "The reply could not be completed. You can ask again in other words.",
  refused: "This request was refused.",
};

// A lone question to the user, which a plain message answers.
function plainQuestion(cards) {
  const open = cards.filter((card) => card.isOpen);
  const item = open.length === 1 && open[0].item;
  return item.is_for_user && (item.schema?.type ?? "string") === "string" && !item.schema?.enum
    ? open[0]
    : null;
}

// Gives the kind of the notice, and its text. `cards` are the caller's requests in this chat.
function noticeOf(chat, cards) {
  const { status, stop_reason: reason, can_retry: canRetry } = chat.stored ?? {};
  if (chat.isOffline)
    return ["waiting", "The connection was lost. Trying again… Nothing will be sent twice."];
  if (chat.problem) return ["trouble", chat.problem];
  if (chat.steps.size) {
    const names = [...new Set(chat.steps.values())].map(inWords);
    return ["working", `${AND.format(names)} ${names.length > 1 ? "are" : "is"} working…`];
  }
  if (status === "interrupted")
    return ["working", "The work was interrupted. It will go on in a moment…"];
  if (chat.isBusy || chat.isStale) return ["working", "Working…"];
  if (status === "waiting") {
    const open = cards.filter((card) => card.isOpen);
    const question = plainQuestion(cards)?.item.text;
    if (question && question !== chat.messages.at(-1)?.text)
      return ["waiting", `Waiting for your answer: ${question}`];
    if (open.length)
      return [
        "waiting",
        `Waiting for your ${open.some(({ item }) => item.tool_name) ? "approval" : "answer"}.`,
      ];
    const what = reason === "awaiting_approval" ? "approve" : "answer";
    return [
      "waiting",
      `Waiting for a reviewer to ${what}. You can close this page and come back later.`,
    ];
  }
  if (reason === "failed" && !canRetry)
    return ["", "This was stopped. You can send a new message."];
  if (chat.isMissing)
    return ["", "There is no conversation of yours at this address. A message starts a new one."];
  return reason in ENDINGS ? ["trouble", ENDINGS[reason]] : ["", ""];
}

class Transcript {
  // By the id of a message: its node, and the text that the node shows.
  #drawn = new Map();
  #isNew = true;

  draw(chat, cards) {
    const scroller = byId("transcript");
    const isAtEnd =
      this.#isNew || scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    const height = scroller.scrollHeight;
    const messages = chat.messages.filter((message) => message.text);
    setChildren(
      byId("messages"),
      messages.map((message) => this.#nodeOf(message)),
    );
    const [kind, text] = noticeOf(chat, cards);
    byId("notice").className = kind;
    setText(byId("notice-text"), text);
    const question = plainQuestion(cards);
    const isWaiting = chat.stored?.status === "waiting";
    // A card that is on show stays, to say what became of it.
    const isShown = (card) =>
      (card.isOpen && card !== question) || byId("own-requests").contains(card.node);
    setChildren(
      byId("own-requests"),
      cards.filter(isShown).map((card) => card.node),
    );
    byId("retry").hidden = chat.isBusy || !chat.stored?.can_retry;
    byId("stop").hidden = chat.isOffline || !(chat.isBusy || isWaiting);
    setText(byId("stop"), isWaiting && !chat.isBusy ? "Cancel" : "Stop");
    byId("send").ariaDisabled = chat.isBusy || (isWaiting && !question);
    if (byId("draft").value !== chat.draft) byId("draft").value = chat.draft;
    if (isAtEnd && (this.#isNew || scroller.scrollHeight !== height))
      scroller.scrollTop = scroller.scrollHeight;
    this.#isNew &&= !messages.length;
  }

  #nodeOf({ id, role, name, text, isPartial }) {
    const speaker = role === "user" ? "You" : inWords(name || "Assistant");
    if (!this.#drawn.has(id)) {
      const body = element("div", { className: "body" });
      const node = element(
        "li",
        { className: role === "user" ? "message user" : "message" },
        element("p", { className: "speaker" }, speaker),
        body,
      );
      this.#drawn.set(id, { node, body, isAnnounced: this.#isNew || role === "user" });
    }
    const drawn = this.#drawn.get(id);
    // Half of a typed output cannot be shown as fields.
    const shown = isPartial && /^\s*(\{\s*("|$)|\[\s*[{"])/.test(text) ? "Writing…" : text;
    if (drawn.text !== shown) drawn.body.replaceChildren(textView((drawn.text = shown)));
    // A screen reader hears a reply once, when it is whole.
    if (!isPartial && !drawn.isAnnounced) {
      drawn.isAnnounced = true;
      announce(`${speaker}: ${drawn.body.textContent}`);
    }
    return drawn.node;
  }
}
