// Makes elements, and puts names and values into plain words. No text is ever read as HTML.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const button = (text, onclick, className = "") =>
  element("button", { type: "button", className, onclick }, text);

// Writing the same text again would clear a selection, and a screen reader would repeat it.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Nodes that are already in place are not touched, so they keep their focus.
function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

// Tells a screen reader.
function announce(text) {
  const line = element("p", {}, text);
  byId("announcements").append(line);
  setTimeout(() => line.remove(), 10_000);
}

// "BillingAgent" becomes "Billing agent", and "issue_refund" becomes "Issue refund".
function inWords(name) {
  const words = name
    .replace(/(\p{Ll}|\d)(\p{Lu})(?=\p{Ll})/gu, (_, end, start) => `${end} ${start.toLowerCase()}`)
    .replace(/[_-]+/g, " ")
    .trim();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function valueInWords(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "object")
    return (
      Object.values(value ?? {})
        .map(valueInWords)
        .join(", ") || "None"
    );
  return String(value ?? "") || "None";
}

// Any JSON value, to be read and not changed.
function valueView(value) {
  if (Array.isArray(value) && value.length) {
    return element(
      "ol",
      { className: "values" },
      ...value.map((item) => element("li", {}, valueView(item))),
    );
  }
  if (isRecord(value) && Object.keys(value).length) {
    const terms = Object.entries(value).flatMap(([name, item]) => [
      element("dt", {}, inWords(name)),
      element("dd", {}, valueView(item)),
    ]);
    return element("dl", {}, ...terms);
  }
  return element("p", { className: "text", dir: "auto" }, valueInWords(value));
}

// A message. A typed output is JSON, so it is shown as its fields.
function textView(text) {
  try {
    if (/^\s*[{[]/.test(text)) return valueView(parseJson(text));
  } catch {
    // It only began like JSON.
  }
  return element("p", { className: "text", dir: "auto" }, text);
}

// A whole number that is too long for a JavaScript number, such as an account's, keeps its digits.
// Not every browser can read or write those in JSON, so they pass as text behind a random mark.
const LONG_MARK = `${crypto.getRandomValues(new Uint32Array(4)).join("x")}x`;

function parseJson(text) {
  const marked = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token))
      ? `"${LONG_MARK}${token}"`
      : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(LONG_MARK)
      ? BigInt(value.slice(LONG_MARK.length))
      : value,
  );
}

const toJson = (data) =>
  JSON.stringify(data, (_, value) =>
    typeof value === "bigint" ? `${LONG_MARK}${value}` : value,
  )?.replace(new RegExp(`"${LONG_MARK}(-?\\d+)"`, "g"), "$1");
