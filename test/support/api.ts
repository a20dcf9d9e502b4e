import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join, relative } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { contractAt } from "./contract.ts";
import { outputOf, scratch } from "./environment.ts";
import { hostPath } from "./guests.ts";

/** Calls the API as `curl` would, with nothing of the product's own client in between. Each reply must match the OpenAPI document. */
export class Api {
  constructor(url, headers = {}) {
    this.url = url;
    this.headers = headers;
  }

  with(token) {
    return new Api(this.url, { Authorization: `Bearer ${token}` });
  }

  async fetch(path, init) {
    const response = await fetch(
      path.startsWith("/") ? this.url + path : `${this.url}/api/v1/orchestrator/${path}`,
      { headers: this.headers, ...init },
    );
    await (await contractAt(this.url))?.check(init?.method ?? "GET", response);
    return response;
  }

  async call(method, path, body) {
    const isRaw =
      body === undefined ||
      typeof body === "string" ||
      body instanceof FormData ||
      body instanceof Uint8Array;
    const response = await this.fetch(path, { method, body: isRaw ? body : JSON.stringify(body) });
    return { status: response.status, body: await response.json() };
  }

  async ok(method, path, body) {
    const reply = await this.call(method, path, body);
    expect(reply.status, JSON.stringify(reply.body)).toBe(200);
    return reply.body;
  }

  get = (path) => this.ok("GET", path);
  submit = async (job) => (await this.ok("POST", "jobs", job)).JobID;
  run = (job) => this.ok("POST", "jobs?wait=100s", job);
  wait = (id) => this.get(`jobs/${id}?wait=100s&include=executions`);
  state = async (id) => (await this.get(`jobs/${id}`)).Job.State;
  executions = async (id) => (await this.get(`jobs/${id}/executions`)).Items;
  logs = async (id, query = "") => (await this.fetch(`jobs/${id}/logs${query}`)).text();

  nodes = async () => (await this.get("nodes")).Nodes;
  changeNode = (name, Action, With) => this.ok("PUT", `nodes/${name}`, { Action, With });

  /** Each node's membership or, once it is approved, its link. */
  async nodeRegistry() {
    const statusOf = ({ Membership, ConnectionState }) =>
      Membership === "APPROVED" ? ConnectionState.Status : Membership;
    return Object.fromEntries(
      (await this.nodes()).map((node) => [node.Info.NodeID, statusOf(node)]),
    );
  }

  reaches(id, StateType) {
    return expect.poll(() => this.state(id)).toMatchObject({ StateType });
  }

  /** For the headers that `fetch` does not let a caller set. */
  raw(path, options, body) {
    return new Promise((resolve, reject) => {
      const onResponse = async (response) =>
        resolve({ status: response.statusCode, body: JSON.parse(await text(response)) });
      request(this.url + path, options, onResponse)
        .on("error", reject)
        .end(body);
    });
  }
}

export function form(fields) {
  const data = new FormData();
  for (const [name, value, fileName] of fields) {
    if (fileName) data.append(name, new Blob([value]), fileName);
    else data.append(name, value);
  }
  return data;
}

/** Every file below a directory, by its path. */
export function filesIn(directory) {
  const files = readdirSync(directory, { recursive: true, withFileTypes: true }).filter(
    (entry) => !entry.isDirectory(),
  );
  const paths = files.map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(
    paths.map((path) => [relative(directory, path), readFileSync(path, "utf8")]),
  );
}

/** Downloads a result, and unpacks it with the system's own tar. */
export async function download(url) {
  const [archive, directory] = [join(scratch(), "result.tar.gz"), scratch()];
  writeFileSync(archive, Buffer.from(await (await fetch(url)).arrayBuffer()));
  expect(outputOf("tar", "-xzf", archive, "-C", directory)).toBe("");
  return filesIn(directory);
}

/** A directory at /gate through which a test holds a guest back: it runs "await gate/NAME". */
export function gate(directory = scratch()) {
  return {
    directory,
    task: { InputSources: [hostPath(directory, "/gate", true)] },
    open: (name = "go") => writeFileSync(join(directory, name), ""),
    files: () => filesIn(directory),
  };
}

/** The latest execution that ran, from a reply that includes them. */
export const runOf = ({ Executions }) => Executions.Items.findLast(({ Run }) => Run > 0);

export const stdoutOf = (reply) => runOf(reply)?.RunOutput?.Stdout ?? reply.Job.State.Message;

/** How a job failed, in one object. */
export const failureOf = ({ Job: { State } }) => ({ Message: State.Message, ...State.Details });
