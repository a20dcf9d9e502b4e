// A fleet in the orchestrator's own process. Each agent only speaks the protocol: it says hello, sends
// a heartbeat a minute, bids for everything, and ends each task at once unless the task says otherwise.
import { CHANNEL_OF, HEARTBEAT_INTERVAL_MS } from "../../dist/core/protocol/messages.js";
import { upTopic } from "../../dist/core/protocol/topics.js";

/** About as many as one turn of the event loop reads from a broker's socket. */
const DELIVERIES_PER_TURN = 2000;
const HEARTBEAT_TICK_MS = 50;
const OUTPUT = { exitCode: 0, stdoutBytes: 0, stderrBytes: 0, head: "" };

export const keyIdOf = (index) => index.toString(16).padStart(32, "0");

export class ProtocolAgents {
  connectedCount = 0;
  #agents;
  #infoOf;
  #hasPath;
  #orchestrator;
  #queue = [];
  #isDelivering = false;
  #heartbeats;

  constructor(count, infoOf, hasPath) {
    this.#agents = Array.from({ length: count }, (_, index) => ({
      index,
      epoch: "",
      revision: 0,
      lastReport: 0,
      acked: 0,
      executions: {},
    }));
    this.#infoOf = infoOf;
    this.#hasPath = hasPath;
  }

  dial = (options) => {
    this.#orchestrator = options;
    setImmediate(options.onOpen);
    return {
      publish: (topic, payload) => this.#later(() => this.#receive(topic, JSON.parse(payload))),
      close: async () => clearInterval(this.#heartbeats),
    };
  };

  /** Connects the agents, with up to a thousand hellos unanswered. */
  async connect() {
    let due = 0;
    let next = 0;
    this.#heartbeats = setInterval(() => {
      due += (this.#agents.length * HEARTBEAT_TICK_MS) / HEARTBEAT_INTERVAL_MS;
      for (; next < due; next++) this.#heartbeat(this.#agents[next % this.#agents.length]);
    }, HEARTBEAT_TICK_MS);
    const pause = () => new Promise((resolve) => setTimeout(resolve, 5));
    for (const agent of this.#agents) {
      while (agent.index - this.connectedCount > 1000) await pause();
      const life = { instance: `i${agent.index}` };
      this.#send(agent, { type: "hello", info: this.#infoOf(agent.index), holding: [], life });
    }
    while (this.connectedCount < this.#agents.length) await pause();
  }

  #heartbeat(agent) {
    if (agent.revision === 0) return;
    const vitals = { load: 0.1, temperatureC: 45, wallMs: Date.now(), traffic: { bytes: 1e6 } };
    const holding = Object.keys(agent.executions);
    this.#send(agent, { type: "heartbeat", revision: agent.revision, holding, vitals });
  }

  #receive(topic, message) {
    if (message.type !== "desired") throw new Error(`An agent was sent ${message.type}`);
    const agent = this.#agents[Number.parseInt(topic.split("/")[1], 16)];
    const isFirst = agent.revision === 0;
    Object.assign(agent, {
      epoch: message.epoch,
      revision: message.revision,
      acked: message.acked,
    });
    if (isFirst) {
      this.connectedCount++;
      this.#heartbeat(agent);
    }
    const [known, reports] = [agent.executions, []];
    agent.executions = {};
    for (const id of [...message.bid, ...message.run]) {
      const assignment = message.assignments.find(({ execution }) => execution.executionId === id);
      const own = known[id] ?? (assignment && this.#take(agent, assignment));
      if (!own) continue;
      agent.executions[id] = own;
      const stage = own.refusal ? "declined" : message.run.includes(id) ? "run" : "bid";
      if (stage !== own.stage) reports.push(...reportsFor(own, stage));
      own.stage = stage;
    }
    if (reports.length === 0) return;
    const first = agent.lastReport + 1;
    agent.lastReport += reports.length;
    this.#send(agent, { type: "reports", first, oldest: agent.acked + 1, reports });
  }

  #take({ index }, { execution, spec }) {
    const [{ Engine, InputSources }] = spec.Tasks;
    const path = InputSources[0]?.Source.Params.SourcePath;
    const lacksPath = path !== undefined && !this.#hasPath(index, path);
    const refusal = lacksPath ? { reason: `has no ${path}`, temporary: false } : undefined;
    return { execution, ends: Engine.Params.ends, refusal, stage: "" };
  }

  #send({ index, epoch }, message) {
    const payload = JSON.stringify({ v: 1, connection: "c", epoch, incarnation: "i", ...message });
    const topic = upTopic(keyIdOf(index), CHANNEL_OF[message.type]);
    this.#later(() => this.#orchestrator.onMessage({ topic, payload, retained: false }));
  }

  #later(deliver) {
    this.#queue.push(deliver);
    if (this.#isDelivering) return;
    this.#isDelivering = true;
    const turn = () => {
      for (const each of this.#queue.splice(0, DELIVERIES_PER_TURN)) each();
      this.#isDelivering = this.#queue.length > 0;
      if (this.#isDelivering) setImmediate(turn);
    };
    setImmediate(turn);
  }
}

function reportsFor({ execution, ends, refusal }, stage) {
  if (stage === "declined") return [{ ...execution, type: "declined", refusal }];
  if (stage === "bid") return [{ ...execution, type: "bid", fetchBytes: 0 }];
  const started = { ...execution, type: "started", run: 1 };
  const finished = { ...execution, type: "finished", run: 1, outcome: { output: OUTPUT } };
  return ends ? [started, finished] : [started];
}
