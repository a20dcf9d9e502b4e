// Many agents in one process: the real agent's logic on a real MQTT connection each, with a store in
// memory, an engine that ends at once, and no check-in over HTTPS.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setImmediate as breathe } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import { startAgent } from "../../dist/agent/agent.js";
import { FileCache } from "../../dist/agent/cache/file-cache.js";
import { filesEngine } from "../../dist/agent/engines/files/files-engine.js";
import { HttpsBlobClient } from "../../dist/agent/link/blob-client.js";
import { HttpsClient } from "../../dist/agent/link/https-client.js";
import { KeptResults } from "../../dist/agent/publishers/kept-results.js";
import { localPublisher } from "../../dist/agent/publishers/local.js";
import { inlineSource } from "../../dist/agent/sources/inline.js";
import { STDOUT } from "../../dist/core/base/frames.js";
import { systemClock } from "../../dist/core/platform/clock.js";
import { systemRandom } from "../../dist/core/platform/ids.js";
import { createLogger } from "../../dist/core/platform/logger.js";
import { mqttDialer } from "../../dist/core/protocol/mqtt-transport.js";

const [path] = process.argv.slice(2);
const { brokerUrl, ca, info, nodes, sqlOutput, httpsUrl, filesRoot } = JSON.parse(
  readFileSync(path),
);
const platform = { clock: systemClock, random: systemRandom, logger: createLogger("error") };
const workDirectory = join(dirname(path), "never-made");
const kept = new KeptResults(workDirectory, 0, platform.logger);

function storeInMemory() {
  const entries = new Map();
  return {
    get: async (key) => entries.get(key),
    list: async ({ prefix }) =>
      [...entries.keys()]
        .filter((key) => key.startsWith(prefix))
        .sort()
        .map((key) => ({ key, value: entries.get(key) })),
    async commit(changes) {
      for (const { key, value } of changes) {
        if (value === undefined) entries.delete(key);
        else entries.set(key, value);
      }
    },
    async close() {},
  };
}

const simulated = {
  run: ({ task, signal }) =>
    new Promise((resolve, reject) => {
      if (task.Engine.Params.ends) resolve({ code: 0 });
      else signal.addEventListener("abort", () => reject(signal.reason));
    }),
};

/** Answers every query with the same rows. */
const sql = {
  async run({ write }) {
    write(STDOUT, Buffer.from(sqlOutput));
    return { code: 0 };
  },
};

/** The real files engine, cache and downloads. Each node has a directory in place of a device's root. */
async function withRealFiles(name, credentials) {
  const root = join(filesRoot, name);
  const policy = { check: async (path) => ({ path: join(root, path) }) };
  const uplink = { ...platform, isLinked: () => true, answers: async () => true };
  return {
    workDirectory: join(root, "work"),
    engines: { files: filesEngine({ ...platform, policy, nodeLabels: () => info.labels }) },
    sources: { inline: inlineSource(await FileCache.open(join(root, "cache"), 2 ** 30, platform)) },
    blobs: new HttpsBlobClient(new HttpsClient(httpsUrl, credentials), uplink),
  };
}

for (const { name, keyId, key, cert } of nodes) {
  // Parsing the keys again at each attempt to connect would take most of this process's time.
  const credentials = { secureContext: createSecureContext({ ca, cert, key }) };
  await startAgent({
    ...platform,
    name,
    keyId,
    info,
    store: storeInMemory(),
    dial: mqttDialer(keyId, () => ({ brokerUrl, credentials })),
    readInfo: async () => info,
    readVitals: async () => ({ load: 0.1, temperatureC: 45 }),
    policies: [],
    workDirectory,
    engines: { simulated, sql },
    sources: {},
    publishers: { local: localPublisher(kept) },
    blobs: {},
    kept,
    ...(filesRoot && (await withRealFiles(name, { ca, cert, key }))),
  });
  await breathe();
}
