import { STATE_LENGTH_MAX } from "../../../../handler-protocol.ts";

type Container = Record<string, unknown>;

/** A value's JSON as of the last call that succeeded. A large value is saved key by key. */
type Saved = string | Branch;

/** A key's new JSON, which is absent if the key is deleted. A branch stands for changes within it. */
type Staged = [parent: Branch, key: string, json: Saved | undefined];

const OBJECT_LEAF_LENGTH_MAX = 256;
/** A value with longer JSON becomes a branch. An array must be longer, since `shift` writes every key. */
const LEAF_LENGTH_MAX: Record<string, number> = { "{": OBJECT_LEAF_LENGTH_MAX, "[": 2048 };
const DEPTH_MAX = 64;
const ROOT = "state";

/** A large object or array. The handler reaches it through a proxy, which records the keys in use. */
class Branch {
  readonly live: Container;
  readonly proxy: Container;
  readonly isArray: boolean;
  readonly saved = new Map<string, Saved>();
  /** The keys that the current call may have changed. */
  readonly touched = new Set<string>();
  /** The keys that have changed since the last report. Absent if the whole branch is new. */
  unreported: Set<string> | undefined;
  readonly #onTouch: () => void;

  constructor(live: Container, onTouch: () => void) {
    this.live = live;
    this.isArray = Array.isArray(live);
    this.#onTouch = onTouch;
    this.proxy = new Proxy(live, {
      get: (_, key: string) => this.read(key),
      set: (_, key: string, value) => {
        this.#touch(key);
        live[key] = value;
        return true;
      },
      defineProperty: (_, key: string, descriptor) => {
        this.#touch(key);
        return Reflect.defineProperty(live, key, descriptor);
      },
      deleteProperty: (_, key: string) => {
        this.#touch(key);
        return delete live[key];
      },
    });
  }

  /** A small object is handed out as it is, so reading it counts as a possible change. */
  read(key: string): unknown {
    const value = this.live[key];
    if (typeof value !== "object" || value === null) return value;
    const child = this.saved.get(key);
    if (typeof child === "object" && child.live === value) return child.proxy;
    this.#touch(key);
    return value;
  }

  save(key: string, json: string | undefined): void {
    if (json === undefined) this.saved.delete(key);
    else if (json.length > (LEAF_LENGTH_MAX[json[0] ?? ""] ?? Infinity)) {
      // The copy holds no proxy, and shares no object with another key.
      const child = new Branch(JSON.parse(json) as Container, () => this.#touch(key));
      for (const [name, value] of Object.entries(child.live))
        child.save(name, JSON.stringify(value));
      this.live[key] = child.live;
      this.saved.set(key, child);
    } else this.saved.set(key, json);
  }

  /** Adds the call's changes to `staged`, and returns by how much they lengthen the JSON. */
  stage(staged: Staged[], path: string, depth: number): number {
    const { live, saved, isArray } = this;
    let growth = 0;
    for (const key of isArray ? this.#touchedIndexes() : this.touched) {
      const [value, before] = [Object.hasOwn(live, key) ? live[key] : undefined, saved.get(key)];
      if (typeof before === "object" && (value === before.live || value === before.proxy)) {
        live[key] = before.live;
        staged.push([this, key, before]);
        growth += before.stage(staged, path + stepTo(key), depth + 1);
        continue;
      }
      const isAbsent = isArray ? Number(key) >= Number(live.length) : value === undefined;
      const flaw = isAbsent ? undefined : flawIn(value, depth);
      if (flaw) throw notJson(path + stepTo(key) + flaw);
      const json = isAbsent ? undefined : JSON.stringify(value);
      if (json === before) continue;
      staged.push([this, key, json]);
      growth += this.#lengthOf(key, json) - this.#lengthOf(key, before);
    }
    this.touched.clear();
    return growth;
  }

  restore(keys: Iterable<string>): void {
    const { live, saved } = this;
    for (const key of keys) {
      const before = saved.get(key);
      if (typeof before === "object") before.restore(before.touchedKeys());
      if (before === undefined) delete live[key];
      else live[key] = typeof before === "object" ? before.live : JSON.parse(before);
    }
    if (this.isArray) live.length = saved.size;
    this.touched.clear();
  }

  touchedKeys(): Iterable<string> {
    return this.isArray ? this.#touchedIndexes() : this.touched;
  }

  /** Adds a `StateChange` for each key that has changed since the last report. */
  report(changes: string[], path: string[]): void {
    const keys = [...(this.unreported ?? [])];
    if (this.isArray) keys.sort((a, b) => Number(a) - Number(b));
    this.unreported = new Set();
    for (const key of keys) {
      const [saved, at] = [this.saved.get(key), [...path, key]];
      if (typeof saved === "object" && saved.unreported) saved.report(changes, at);
      else if (saved !== undefined) changes.push(`[${JSON.stringify(at)},${reported(saved)}]`);
      else changes.push(`[${JSON.stringify(at)}]`);
      // Deleting an index also deletes those after it.
      if (saved === undefined && this.isArray) return;
    }
  }

  #touch(key: string | symbol): void {
    if (typeof key !== "string") return;
    if (this.touched.size === 0) this.#onTouch();
    this.touched.add(key);
  }

  /** The indexes between an array's old and new length have changed, even if none was written. */
  #touchedIndexes(): Set<string> {
    const [before, after] = [this.saved.size, Number(this.live.length)];
    const indexes = new Set([...this.touched].filter((key) => /^\d+$/.test(key)));
    const end = Math.min(Math.max(before, after), STATE_LENGTH_MAX);
    for (let index = Math.min(before, after); index < end; index++) indexes.add(`${index}`);
    return indexes;
  }

  /** The length of a key's entry in the JSON, with its comma. */
  #lengthOf(key: string, saved: Saved | undefined): number {
    if (saved === undefined) return 0;
    const length = typeof saved === "string" ? saved.length : saved.#length();
    return length + (this.isArray ? 1 : key.length + 4);
  }

  #length(): number {
    let length = 1;
    for (const [key, saved] of this.saved) length += this.#lengthOf(key, saved);
    return length;
  }
}

/**
 * A handler's state. After each call, its changes are either kept or undone. Both take time in
 * proportion to the parts that the call has used, and not to the whole state.
 */
export class HandlerState {
  readonly #holder: Branch;
  #length: number;
  /** The length of the changes that were reported since the whole state was. */
  #changesLength = Infinity;

  constructor(state: unknown) {
    const json = JSON.stringify(state);
    this.#holder = new Branch({ [ROOT]: state }, () => {});
    this.#holder.save(ROOT, json);
    this.#holder.unreported = new Set();
    this.#length = json.length;
  }

  /** The state, for one call. */
  use(): unknown {
    return this.#holder.read(ROOT);
  }

  /** @throws if the state is not JSON data, or is too large. It is then as it was before the call. */
  keep(): void {
    if (this.#keepIfSmall()) return;
    const staged: Staged[] = [];
    try {
      const growth = this.#holder.stage(staged, "", 0);
      if (growth > 0 && this.#length + growth > STATE_LENGTH_MAX)
        throw new RangeError(
          `The state would have ${this.#length + growth} characters as JSON, and the limit is ${STATE_LENGTH_MAX}. Keep sums in place of lists, or delete old entries`,
        );
      this.#length += growth;
    } catch (error) {
      for (const [parent, key] of staged) parent.touched.add(key);
      throw error;
    }
    for (const [parent, key, json] of staged) {
      if (typeof json !== "object") parent.save(key, json);
      parent.unreported?.add(key);
    }
  }

  undo(): void {
    this.#holder.restore(this.#holder.touched);
  }

  /** The JSON of the `StateChange`s since the last report, if there are any. */
  report(): { kind: "whole" | "changes"; json: string } | undefined {
    const root = this.#holder.saved.get(ROOT) as Saved;
    if (!this.#holder.unreported?.delete(ROOT)) return undefined;
    if (typeof root === "object" && root.unreported) {
      const changes: string[] = [];
      root.report(changes, []);
      if (changes.length === 0) return undefined;
      const json = `[${changes.join()}]`;
      this.#changesLength += json.length;
      if (this.#changesLength < this.#length) return { kind: "changes", json };
    }
    this.#changesLength = 0;
    return { kind: "whole", json: `[[[],${reported(root)}]]` };
  }

  /** Most states are a few numbers, and staging their changes would cost more than the call. */
  #keepIfSmall(): boolean {
    const { live, saved, unreported } = this.#holder;
    const before = saved.get(ROOT);
    if (typeof before !== "string" || flawIn(live[ROOT], 0)) return false;
    const json = JSON.stringify(live[ROOT]);
    if (json.length > OBJECT_LEAF_LENGTH_MAX) return false;
    if (json !== before) unreported?.add(ROOT);
    saved.set(ROOT, json);
    this.#length = json.length;
    return true;
  }
}

/** Returns the JSON, and marks all of it as reported. */
function reported(saved: Saved): string {
  if (typeof saved === "string") return saved;
  saved.unreported = new Set();
  const { saved: entries, isArray } = saved;
  if (isArray)
    return `[${Array.from(entries, (_, index) => reported(entries.get(`${index}`) ?? "null"))}]`;
  return `{${Array.from(entries, ([key, value]) => `${JSON.stringify(key)}:${reported(value)}`)}}`;
}

/** Where a value is not JSON data, and what it is there, such as `.sum is NaN`. */
function flawIn(value: unknown, depth: number): string | undefined {
  if (typeof value === "number") return value - value === 0 ? undefined : ` is ${value}`;
  if (typeof value === "string" || typeof value === "boolean" || value === null) return undefined;
  if (typeof value !== "object")
    return value === undefined ? " is undefined" : ` is a ${typeof value}`;
  if (depth > DEPTH_MAX) return ` contains itself, or has over ${DEPTH_MAX} levels`;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const item: unknown = value[index];
      if (typeof item === "number" && item - item === 0) continue;
      const flaw = flawIn(item, depth + 1);
      if (flaw) return `[${index}]${flaw}`;
    }
    return undefined;
  }
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype !== Object.prototype && prototype !== null)
    return ` is a ${value.constructor?.name ?? "class instance"}`;
  for (const key in value) {
    const item = (value as Container)[key];
    if (typeof item === "number" ? item - item === 0 : item === undefined) continue;
    const flaw = flawIn(item, depth + 1);
    if (flaw) return stepTo(key) + flaw;
  }
  return undefined;
}

function stepTo(key: string): string {
  return /^[A-Za-z_$][\w$]*$/.test(key)
    ? `.${key}`
    : `[${/^\d+$/.test(key) ? key : JSON.stringify(key)}]`;
}

function notJson(flaw: string): TypeError {
  // A value that contains itself has a long path, whose start shows the cycle.
  const shown = flaw.slice(1).replace(/^(.{80}).+( contains itself)/s, "$1…$2");
  return new TypeError(
    `${shown}, which is not JSON data. The state may hold finite numbers, text, booleans, null, arrays and plain objects`,
  );
}
