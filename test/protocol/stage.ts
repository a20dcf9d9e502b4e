import { readFileSync } from "node:fs";
import { join } from "node:path";
import { RecentLog } from "../../agent/debugging/recent-log.ts";
import { Trials } from "../../agent/upgrades/trials.ts";
import { addKeys, NODE } from "../stored/fleet.ts";
import { Api } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { platform, scratch } from "../support/environment.ts";
import { webServer } from "../support/servers.ts";

/** What recording and replaying have in common: the orchestrator, the agent's settings and the user. */

/** These stand in a recording for the secret of the join token, and for two directories. */
export const JOIN_SECRET = "s".repeat(32);
export const GUESTS_DIRECTORY = "/srv/guests";
export const DATA_DIRECTORY = "/var/lib/dunlin";

/** The node's key is made from a public phrase, so a recording needs to hold none. */
export async function directoryWithKeys() {
  const directory = scratch();
  await addKeys(directory);
  return {
    directory,
    nodeKey: readFileSync(join(directory, "agent/node.key"), "utf8"),
    keys: JSON.parse(readFileSync(join(directory, "orchestrator/keys.json"))),
  };
}

export async function orchestratorFor({ hasBucket }, directory) {
  const settings = { directory: join(directory, "orchestrator") };
  if (hasBucket) {
    const { url } = await webServer((request, response) =>
      request.resume().on("end", () => response.writeHead(200, { ETag: '"1"' }).end()),
    );
    const credentials = { accessKeyId: "sample", secretAccessKey: "sample" };
    settings.s3 = { endpoint: url, region: "us-east-1", credentials };
    settings.resultsBucket = { Bucket: "results", Key: "" };
  }
  return clusterOf({}, settings);
}

export async function agentSettingsFor({ agent }, directory, signers = ["fleet"]) {
  const own = join(directory, "agent");
  const recentLog = new RecentLog(own);
  recentLog.add(JSON.stringify({ level: "info", msg: "A sample line" }));
  const trials = await Trials.open({ ...platform, directory: own, slot: "installed" });
  const upgrades = { trials, signers, whyNotSet: () => undefined };
  return { ...NODE, ...agent, directory, recentLog, upgrades, namedDockerSockets: [] };
}

/** The requests that are answered only once the agent has answered. */
export const WAITS_FOR_AGENT = /^download$|jobs\/plan$|nodes\/.*\/(logs|doctor)$/;

/** The API, with each request that may cause traffic made by `inTurn(request, send)`. */
export function userOf({ url }, inTurn) {
  const user = new Api(url);
  const ok = user.ok.bind(user);
  user.ok = (method, path, body) => {
    const send = () => ok(method, path, body);
    return method === "GET" && !WAITS_FOR_AGENT.test(path)
      ? send()
      : inTurn(`${method} ${path}`, send);
  };
  return { user, start: (action) => inTurn("download", action) };
}

/** A body as a recording holds it. */
export function recordedBody(bytes, isJson) {
  if (bytes.length === 0) return {};
  return isJson ? { json: JSON.parse(bytes) } : { base64: bytes.toString("base64") };
}

export function bytesOf({ json, base64 = "" }) {
  return json === undefined ? Buffer.from(base64, "base64") : Buffer.from(JSON.stringify(json));
}
