import { join } from "node:path";
import { openLevelStore } from "../../dist/core/platform/level-store.js";
import { keys, STORE_DIRECTORY } from "../../dist/orchestrator/state/layout.js";

/** Copies the one node of a stopped orchestrator, as `pi-00001` and so on, at 100 sites. None connects. */
export async function addCrowd(directory, count) {
  const store = await openLevelStore(join(directory, STORE_DIRECTORY));
  const [{ value: node }] = await store.list({ prefix: keys.node() });
  await store.commit(
    Array.from({ length: count }, (_, index) => {
      const number = String(index + 1).padStart(5, "0");
      const value = {
        ...node,
        id: `pi-${number}`,
        keyId: node.keyId.slice(0, -5) + number,
        membership: index % 50 === 49 ? "PENDING" : "APPROVED",
        info: { ...node.info, labels: { site: `site-${index % 100}` } },
      };
      return { key: keys.node(value.id), value };
    }),
    { sync: true },
  );
  await store.close();
}
