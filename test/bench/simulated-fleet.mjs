// The members of a fleet that simulated-agents.mjs plays.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { systemClock } from "../../dist/core/platform/clock.js";
import { openLevelStore } from "../../dist/core/platform/level-store.js";
import { openAuthority } from "../../dist/orchestrator/access/authority.js";
import { keys, STORE_DIRECTORY } from "../../dist/orchestrator/state/layout.js";
import { identityMaker } from "./simulated-identities.mjs";

const INFO = {
  version: "0",
  labels: { Architecture: "arm64", "Operating-System": "linux", site: "simulated" },
  hardware: { cpu: "simulated", cores: 4, memoryBytes: 2 ** 32, diskBytes: 0, os: "simulated" },
  devices: { board: "", gpus: [], cameras: [], serialPorts: [] },
  capacity: { CPU: 4, Memory: 2 ** 32, Disk: 0, GPU: 0 },
  executionsMax: 64,
  engines: ["simulated", "sql"],
  sources: [],
  publishers: ["local"],
  allowedPaths: [],
  network: "none",
  caveats: [],
  holdsBids: false,
};

/** Straight into the store, since enrolling is not what is measured. */
export async function enrol(directory, count) {
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  const authority = await openAuthority(directory, systemClock);
  const newIdentity = await identityMaker(authority, directory);
  const nodes = Array.from({ length: count }, (_, at) => ({ name: `n${at}`, ...newIdentity() }));
  const store = await openLevelStore(join(directory, STORE_DIRECTORY));
  const record = { membership: "APPROVED", info: INFO, infoRevision: 1, reportsAcked: 0 };
  await store.commit(
    nodes.map(({ name, keyId }) => ({
      key: keys.node(name),
      value: { ...record, id: name, keyId },
    })),
    { sync: true },
  );
  await store.close();
  return { ca: authority.caCertificate, info: INFO, nodes, newIdentity };
}
