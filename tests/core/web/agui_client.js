// Drives the real AG-UI client, which throws on any event that breaks the protocol.
// Reads {url, actions} from its input, and prints what the client holds after each action.
const { HttpAgent } = require("@ag-ui/client");

async function act(agent, { say, payloads, cancel, drop }, number) {
  if (say) agent.addMessage({ id: `user-${number}`, role: "user", content: say });
  const resume = agent.pendingInterrupts.map(({ id }, at) =>
    cancel
      ? { interruptId: id, status: "cancelled" }
      : { interruptId: id, status: "resolved", payload: payloads[at] },
  );
  const events = [];
  const onEvent = ({ event }) => {
    events.push(event);
    if (event.type === drop) agent.abortRun();
  };
  const run = agent.runAgent(resume.length ? { resume } : {}, { onEvent });
  await (drop ? run.catch(() => {}) : run);
  const messages = agent.messages.map(({ role, name, content }) => [name ?? role, content]);
  return { events, messages, interrupts: agent.pendingInterrupts };
}

async function main() {
  const { url, actions } = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
  const agent = new HttpAgent({ url, threadId: "t", headers: { "X-User": "ann" } });
  const states = [];
  for (const action of actions) states.push(await act(agent, action, states.length));
  console.log(JSON.stringify(states));
}

main();
