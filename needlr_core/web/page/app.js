// Joins the parts: shows the place that the address names, and keeps it fresh.

const REFRESH_MS = 3000;
const LIST_STEP = 50;
const STATUS_WORDS = {
  running: "Working",
  interrupted: "Working",
  waiting: "Waiting",
  stopped: "Stopped",
};
const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const inbox = new Inbox(({ item }) => {
  if (item.is_own && item.conversation === chat?.id) chat.isStale = true;
  refresh();
});
const listEntries = new Map();
let conversations = [];
let listLength = LIST_STEP;
let refreshes = 0;
let frame = 0;
// Both are null while the inbox is shown.
let chat = null;
let transcript = null;

const cardsOf = (id) => inbox.cards.filter(({ item }) => item.is_own && item.conversation === id);

function openPlace() {
  chat?.close();
  chat = transcript = null;
  inbox.dropSettled();
  byId("own-requests").replaceChildren();
  if (location.hash !== "#inbox") {
    const id = new URLSearchParams(location.hash.slice(1)).get("conversation");
    const readInbox = () => inbox.refresh();
    chat = new Chat(id || newId(), {
      isNew: !id,
      onChange: drawSoon,
      onRunEnded: refresh,
      readInbox,
    });
    transcript = new Transcript();
  }
  byId("menu").ariaExpanded = false;
  draw();
  return refresh();
}

async function refresh() {
  const number = ++refreshes;
  let problem = "";
  try {
    const [listed] = await Promise.all([read("conversations"), inbox.refresh()]);
    if (number !== refreshes) return;
    conversations = listed.items.sort(
      (a, b) => Date.parse(b.updated_at) - Date.parse(a.updated_at),
    );
    const choice = byId("workflow");
    if (!choice.length)
      choice.append(...listed.workflows.map((name) => new Option(inWords(name), name)));
    byId("layout").hidden = false;
    if (chat && !chat.isNew && hasNews(chat)) await chat.refresh();
  } catch (error) {
    const isSignedOut = error.status === 401 || error.status === 403;
    problem = isSignedOut
      ? "You are not signed in. Sign in, and then come back to this page."
      : "The server cannot be reached. Trying again…";
  }
  if (number === refreshes) setText(byId("connection"), problem);
  draw();
}

// Whether the stored conversation may differ from what the chat shows.
function hasNews(shown) {
  const listed = conversations.find(({ id }) => id === shown.id);
  return (
    shown.isBusy ||
    shown.isStale ||
    !shown.stored ||
    listed?.status !== shown.stored.status ||
    listed.updated_at !== shown.stored.updated_at
  );
}

// A stream can bring hundreds of events in a second.
function drawSoon() {
  frame ||= requestAnimationFrame(draw);
}

function draw() {
  frame = 0;
  const waiting = inbox.cards.filter((card) => card.isOpen).length;
  const title = !chat ? "Inbox" : chat.isNew ? "New chat" : titleOf(chat);
  document.title = waiting ? `(${waiting}) ${title}` : title;
  setText(byId("title"), title);
  setText(byId("inbox-count"), waiting ? String(waiting) : "");
  byId("new").ariaCurrent = chat?.isNew ? "page" : null;
  byId("inbox-link").ariaCurrent = chat ? null : "page";
  byId("chat").hidden = !chat;
  byId("inbox").hidden = Boolean(chat);
  byId("trace").hidden = !(chat?.stored && document.body.dataset.hasTraces === "true");
  drawList();
  setChildren(byId("requests"), chat ? [] : inbox.cards.map((card) => card.node));
  byId("no-requests").hidden = inbox.cards.length > 0;
  if (!chat) return;
  byId("trace").href = `${ROOT}trace?conversation=${encodeURIComponent(chat.id)}`;
  byId("welcome").hidden = !chat.isNew;
  byId("choice").hidden = byId("workflow").length < 2;
  // In a chat, a request that is settled makes room for the reply.
  if (chat.stored?.status !== "waiting") inbox.dropSettled((card) => card.wasSent);
  const focused = document.activeElement;
  transcript.draw(chat, cardsOf(chat.id));
  if (!focused.isConnected) focusPlace();
}

const titleOf = ({ id, messages }) =>
  conversations.find((listed) => listed.id === id)?.title ||
  messages[0]?.text.slice(0, 80) ||
  "Conversation";

function drawList() {
  const nodes = conversations
    .slice(0, listLength)
    .map(({ id, title, status, updated_at: time }) => {
      if (!listEntries.has(id)) {
        const link = element(
          "a",
          { href: conversationLink(id) },
          element("span", { dir: "auto" }),
          element("span"),
        );
        listEntries.set(id, element("li", {}, link));
      }
      const link = listEntries.get(id).firstChild;
      const needsCaller = status === "waiting" && cardsOf(id).some((card) => card.isOpen);
      link.ariaCurrent = id === chat?.id ? "page" : null;
      link.lastChild.className = needsCaller ? "quiet waiting" : "quiet";
      setText(link.firstChild, title || "Conversation");
      setText(
        link.lastChild,
        needsCaller ? "Waiting for you" : (STATUS_WORDS[status] ?? WHEN.format(new Date(time))),
      );
      return listEntries.get(id);
    });
  setChildren(byId("conversations"), nodes);
  byId("no-conversations").hidden = conversations.length > 0;
  byId("more").hidden = conversations.length <= listLength;
}

function sendDraft() {
  const text = chat.draft.trim();
  if (!text || chat.isBusy || byId("send").ariaDisabled === "true") return;
  if (chat.isNew) history.pushState(null, "", conversationLink(chat.id));
  inbox.dropSettled();
  chat.send(chat.stored?.workflow ?? byId("workflow").value, text);
  draw();
  byId("transcript").scrollTop = byId("transcript").scrollHeight;
}

// On a phone, focus in the message box would cover the chat with the keyboard.
const hasKeyboard = () => matchMedia("(pointer: fine)").matches || !navigator.maxTouchPoints;
const focusPlace = () => byId(chat && hasKeyboard() ? "draft" : "title").focus();

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  sendDraft();
};
byId("draft").oninput = (event) => (chat.draft = event.target.value);
byId("draft").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard()) return;
  event.preventDefault();
  sendDraft();
};
for (const [id, action] of [
  ["stop", "cancel"],
  ["retry", "retry"],
]) {
  byId(id).onclick = () => {
    chat.ask(action);
    focusPlace();
  };
}
byId("skip").onclick = focusPlace;
byId("menu").onclick = ({ target }) => (target.ariaExpanded = target.ariaExpanded !== "true");
byId("more").onclick = () => {
  listLength += LIST_STEP;
  draw();
};
addEventListener("hashchange", () => {
  openPlace();
  focusPlace();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());

await openPlace();
focusPlace();
while (true) {
  await pause(REFRESH_MS);
  if (!document.hidden) await refresh();
}
