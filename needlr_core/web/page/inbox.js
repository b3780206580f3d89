// What waits for the caller. Each request has one card, which is made once, so typing is never lost.

const conversationLink = (id) => `#conversation=${encodeURIComponent(id)}`;

class Card {
  isOpen = true;
  // Whether it was settled from this card.
  wasSent = false;
  #isSending = false;
  #mayHaveSent = false;
  #outcome = element("p", { className: "outcome", role: "status", tabIndex: -1 });
  #controls = element("fieldset");
  #form = element("form", { onsubmit: (event) => event.preventDefault() }, this.#controls);
  #actions = element("div", { className: "actions" });

  constructor(item, onSettled) {
    this.item = item;
    this.onSettled = onSettled;
    const isApproval = "tool_name" in item;
    const heading = element(
      "h2",
      { id: newId() },
      isApproval ? inWords(item.tool_name) : "A question for you",
    );
    const asker =
      isApproval && `${inWords(item.agent_name ?? "The assistant")} asks for approval. `;
    const source = item.is_own
      ? element(
          "a",
          { className: "source", href: conversationLink(item.conversation) },
          "Open the conversation",
        )
      : element("span", {}, "This is for ", element("bdi", {}, item.owner), ".");
    const about = element("p", { className: "quiet" }, asker, source);
    this.node = element(
      "article",
      { className: "request" },
      heading,
      about,
      this.#form,
      this.#outcome,
    );
    this.node.setAttribute("aria-labelledby", heading.id);
    if (!isApproval) this.#askForAnswer();
    else if (item.can_edit) this.#askForReview();
    else this.#askForApproval();
    this.#controls.append(this.#actions);
  }

  #askForAnswer() {
    const schema = this.item.schema ?? { type: "string" };
    const field = fieldFor(
      schema,
      schema,
      undefined,
      resolved(schema, schema).properties ? "" : "Your answer",
    );
    const send = () =>
      this.#form.reportValidity() &&
      this.#send({ answer: field.read() ?? null }, "Your answer was sent.");
    this.#controls.append(textView(this.item.text), field.node);
    this.#actions.append(button("Send answer", send, "primary"));
  }

  #askForApproval() {
    if (Object.keys(this.item.arguments).length)
      this.#controls.append(valueView(this.item.arguments));
    this.#actions.append(
      button("Approve", () => this.#send({ approved: true }, "You approved this."), "primary"),
      button("Decline", () => this.#send({ approved: false }, "You declined this.")),
    );
  }

  #askForReview() {
    const { schema, arguments: given } = this.item;
    // A call with no schema cannot be changed.
    const field = schema
      ? recordField({ root: schema }, resolved(schema, schema), given)
      : { node: valueView(given), read: () => given };
    const first = field.read();
    const changes = () =>
      Object.entries(field.read()).filter(([name, value]) => toJson(value) !== toJson(first[name]));
    const isChanged = () => changes().length > 0;
    const reason = textField({ label: "Reason, if you decline", mayBeEmpty: true }, {});
    const sendApproval = () => {
      if (!isChanged()) this.#send({ approved: true }, "You approved this.");
      else if (this.#form.reportValidity())
        this.#send(
          { approved: true, arguments: Object.fromEntries(changes()) },
          "You approved this, with your changes.",
        );
    };
    const approve = button("Approve", sendApproval, "primary");
    const decline = button("Decline", () =>
      this.#send({ approved: false, reason: reason.read() }, "You declined this."),
    );
    this.#form.oninput = () => setText(approve, isChanged() ? "Approve with changes" : "Approve");
    reason.node.classList.add("reason");
    this.#controls.append(field.node, reason.node);
    this.#actions.append(approve, decline);
  }

  async #send(decision, thanks) {
    if (this.#isSending) return;
    this.#isSending = true;
    this.#say("Sending…");
    try {
      await call(`inbox/${encodeURIComponent(this.item.id)}`, decision);
      this.wasSent = true;
      this.#settle(thanks);
    } catch (error) {
      if (error.status === 404 || (error.status === 409 && !(await this.#isListed())))
        this.#settleAsGone();
      else if (error.status === 401)
        this.#say("This was not sent, because you are not signed in.", true);
      else if (error instanceof Refusal) this.#say(`This was not accepted. ${error.message}`, true);
      else {
        this.#mayHaveSent = true;
        this.#say(
          "The connection was lost, so this may not have arrived. It is safe to try again.",
          true,
        );
      }
    } finally {
      this.#isSending = false;
    }
  }

  // A conflict may also mean that the run cannot take the decision now.
  #isListed() {
    return read("inbox").then(
      ({ items }) => items.some(({ id }) => id === this.item.id),
      () => false,
    );
  }

  // The inbox no longer lists it. A decision that is on its way gets its own reply.
  withdraw() {
    if (this.isOpen && !this.#isSending) this.#settleAsGone();
  }

  #settleAsGone() {
    this.#settle(
      this.#mayHaveSent
        ? "This is no longer waiting. Either your first try arrived, or someone else answered it."
        : "This is no longer waiting. Someone else answered it, or the conversation was stopped. Nothing that you entered here was used.",
    );
  }

  #settle(text) {
    const hadFocus = this.node.contains(document.activeElement);
    this.isOpen = false;
    this.#controls.disabled = true;
    // The card keeps its height, so that the next card's buttons do not move under the pointer.
    this.#actions.style.visibility = "hidden";
    this.#say(text);
    if (hadFocus) this.#outcome.focus({ preventScroll: true });
    this.onSettled(this);
  }

  #say(text, isTrouble = false) {
    this.#outcome.classList.toggle("trouble", isTrouble);
    setText(this.#outcome, text);
  }
}

class Inbox {
  #cards = new Map();
  #asked = 0;
  #answered = 0;

  constructor(onSettled) {
    this.onSettled = onSettled;
  }

  get cards() {
    return [...this.#cards.values()];
  }

  async refresh() {
    const number = ++this.#asked;
    const { items } = await read("inbox");
    // A reply that was overtaken could withdraw a request that has just come.
    if (number < this.#answered) return;
    this.#answered = number;
    const listed = new Set(items.map((item) => item.id));
    for (const [id, card] of this.#cards) {
      if (listed.has(id)) continue;
      // A card that is on show stays, and says what became of it.
      if (card.node.offsetParent) card.withdraw();
      else this.#cards.delete(id);
    }
    for (const item of items) {
      if (!this.#cards.has(item.id)) this.#cards.set(item.id, new Card(item, this.onSettled));
    }
  }

  dropSettled(isDone = () => true) {
    for (const [id, card] of this.#cards) if (!card.isOpen && isDone(card)) this.#cards.delete(id);
  }
}
