import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";
import {
  batchJob,
  callApi,
  freePort,
  fromManyClients,
  processorSeconds,
  show,
  sumOver,
  timeEach,
  timeOf,
  until,
} from "./harness.mjs";

/** Runs the engine as a service, and times requests to it. With a `body`, each is a POST. */
export async function timeService({ apiUrl, agentPid }, { name, Engine, count, body, answer }) {
  const port = await freePort();
  const Network = { Ports: [{ Name: "http", HostNetwork: "127.0.0.1", Static: port }] };
  const job = { ...batchJob(Engine, { Network }), Type: "service" };
  const { JobID } = await callApi(apiUrl, "POST", "jobs", job);
  const agent = new Agent({ keepAlive: true });
  const ask = async () => {
    const outgoing = request({ host: "127.0.0.1", port, agent, method: body ? "POST" : "GET" });
    const [response] = await once(outgoing.end(body), "response");
    const reply = await text(response);
    if (!reply.includes(answer)) throw new Error(`${name} answered: ${reply}`);
    return true;
  };
  await until("the service", ask);
  await fromManyClients(count / 2, ask);
  const used = () => [processorSeconds(agentPid), sumOver(agentPid, processorSeconds)];
  const before = used();
  const ms = await timeOf(() => fromManyClients(count, ask));
  const [own, all] = used().map((now, at) => Math.round((1e6 * (now - before[at])) / count));
  show(`${name}, 64 clients`, `${Math.round((1000 * count) / ms)} requests a second`);
  show(`${name}, processor for each`, `${own} µs in the agent, ${all - own} in the runner`);
  show(`${name}, one client`, await timeEach(count / 10, ask));
  agent.destroy();
  await callApi(apiUrl, "DELETE", `jobs/${JobID}`);
}
