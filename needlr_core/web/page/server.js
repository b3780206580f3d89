// Calls the app's routes, which are below the address of the page.

const ROOT = location.origin + location.pathname.replace(/\/?$/, "/");
// A stream that is silent for this long may have lost its connection, so it is opened again.
const SILENCE_MS = 60_000;

// The server said no. Any other error means that the request may or may not have arrived.
class Refusal extends Error {
  constructor(status, detail) {
    super(typeof detail === "string" ? detail : "");
    this.status = status;
  }
}

async function call(path, body, signal = AbortSignal.timeout(30_000)) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: toJson(body),
  };
  const response = await fetch(ROOT + path, {
    ...post,
    signal,
    cache: "no-store",
    redirect: "manual",
  });
  if (response.ok) return response;
  // A proxy redirects to its sign-in page.
  if (response.type === "opaqueredirect") throw new Refusal(401);
  if (response.status >= 500) throw new Error(`The server answered ${response.status}.`);
  throw new Refusal(response.status, (await response.json().catch(() => null))?.detail);
}

const read = async (path) => parseJson(await (await call(path)).text());

// The AG-UI events of a run. With no new message, nothing runs, and they follow the run under way.
async function* runEvents(workflow, threadId, messages, connection) {
  const input = {
    threadId,
    runId: newId(),
    messages,
    tools: [],
    context: [],
    state: {},
    forwardedProps: {},
  };
  const watch = () => setTimeout(() => connection.abort(), SILENCE_MS);
  let silence = watch();
  try {
    const path = `agui/${encodeURIComponent(workflow)}?live`;
    const response = await call(path, input, connection.signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(silence);
      silence = watch();
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
    }
  } finally {
    clearTimeout(silence);
    connection.abort();
  }
}

// `crypto.randomUUID` is missing on a page that is not served over HTTPS.
const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
