import type { Node } from "../../core/model/node.ts";
import type { Change, Store } from "../../core/platform/store.ts";
import type { Secret } from "../secrets/secrets.ts";
import { keys } from "../state/layout.ts";

/** Keeps a restore from giving back access that was withdrawn or used up since, if `current` is readable. */
export async function accessChangesSince(
  restored: Store,
  current: Store | undefined,
): Promise<Change[]> {
  if (!current) return [];
  const kinds = [rejections, joinTokenUses, signingKeys, secretsHeld, exposures];
  const changes = await Promise.all(kinds.map((kind) => kind(restored, current).catch(() => [])));
  return changes.flat();
}

/** A node may have been renamed since the backup, so it is found by its key. */
async function rejections(restored: Store, current: Store): Promise<Change[]> {
  const rejected = new Set(
    (await current.list<Node>({ prefix: keys.node() }))
      .filter(({ value }) => value.membership === "REJECTED")
      .map(({ value }) => value.keyId),
  );
  return (await restored.list<Node>({ prefix: keys.node() }))
    .filter(({ value }) => rejected.has(value.keyId))
    .map(({ key, value }) => ({ key, value: { ...value, membership: "REJECTED" } }));
}

function joinTokenUses(restored: Store, current: Store): Promise<Change[]> {
  return merged<{ uses: number }>(restored, current, keys.joinToken(), (before, now) => {
    return before && { ...before, uses: Math.max(before.uses, now.uses) };
  });
}

/** Each entry counts how often a key for webhooks has been changed. */
function signingKeys(restored: Store, current: Store): Promise<Change[]> {
  return merged<number>(restored, current, keys.signingKey(""), (before = 0, now) =>
    Math.max(before, now),
  );
}

/** Keeps the records of which nodes received the secret values that the restore brings back. */
async function secretsHeld(restored: Store, current: Store): Promise<Change[]> {
  const secrets = await restored.list<Secret>({ prefix: keys.secret() });
  const fingerprints = new Set(secrets.map(({ value }) => value.fingerprint));
  const held = await current.list<string>({ prefix: keys.secretHeld("").slice(0, -1) });
  return held.filter(({ value }) => fingerprints.has(value));
}

function exposures(restored: Store, current: Store): Promise<Change[]> {
  return merged<Secret>(restored, current, keys.secret(), (before, now) =>
    before?.fingerprint === now.fingerprint ? { ...before, exposedTo: now.exposedTo } : undefined,
  );
}

/** Calls `merge` for each current entry under the prefix. `merge` returns the value to store, if any. */
async function merged<T>(
  restored: Store,
  current: Store,
  prefix: string,
  merge: (before: T | undefined, now: T) => T | undefined,
): Promise<Change[]> {
  const changes: Change[] = [];
  for (const { key, value: now } of await current.list<T>({ prefix })) {
    const value = merge(await restored.get<T>(key), now);
    if (value !== undefined) changes.push({ key, value });
  }
  return changes;
}
