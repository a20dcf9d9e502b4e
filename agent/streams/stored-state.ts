import { randomUUID } from "node:crypto";
import { RunError } from "../../core/base/failure.ts";
import { replaceJsonValues } from "../../core/base/json-values.ts";
import { sortable } from "../../core/platform/store.ts";
import { applyChanges, STATE_LENGTH_MAX, type StateChange } from "../engines/handler-protocol.ts";
import type { JobQueues } from "./job-queues.ts";

const LOG = "state/";
const EARLIER = "earlier-state/";
/** The state is kept as this many earlier versions left it. */
const EARLIER_VERSIONS_MAX = 4;
const RESET_IDS_KEPT = 4;
/** A whole state and its changes, with space for the escapes that the limit does not count. */
const LOG_LENGTH_MAX = 8 * STATE_LENGTH_MAX;

/** The JSON of the state that a log's lines build. */
export function stateIn(lines: string[]): string {
  // Numbers pass as marked text, since parsing would round the large integers of a Python handler.
  const mark = randomUUID();
  const log = replaceJsonValues(`[${lines.join()}]`, (token) =>
    token.startsWith('"') || `${Number(token)}` === token ? token : `"${mark}${token}"`,
  );
  const state = applyChanges((JSON.parse(log) as StateChange[][]).flat());
  return JSON.stringify(state).replace(new RegExp(`"${mark}([^"]*)"`, "g"), "$1");
}

/**
 * A handler's state in the job's checkpoint. It is a log of the lines that the handler has reported:
 * the whole state, and then its changes. A commit writes only the new lines.
 */
export class StoredState {
  /** Called when the state is replaced under a running handler. */
  onReset = (): void => {};
  readonly #queues: JobQueues;
  #lines: string[] = [];
  #length = 0;
  /** How many of the lines are committed, and under how many keys. */
  #stored = { lines: 0, keys: 0 };
  #isReplaced = false;
  #loading: Promise<void> | undefined;

  constructor(queues: JobQueues) {
    this.#queues = queues;
  }

  /** The JSON of all `StateChange[]`, from which a handler's runtime builds the state. */
  async log(): Promise<string> {
    await this.#load();
    return `[${this.#lines.join()}]`;
  }

  /** The state as JSON. */
  async show(): Promise<string> {
    await this.#load();
    return stateIn(this.#lines);
  }

  /** @throws if the log is longer than any honest runtime makes it. Nothing has changed then. */
  append(line: string, isWhole: boolean): void {
    const length = line.length + (isWhole ? 0 : this.#length);
    if (length > LOG_LENGTH_MAX)
      throw new RunError("OutputLimit", "The handler's state is too large", "Keep less in it.");
    if (isWhole) this.#replace([line]);
    else this.#lines.push(line);
    this.#length = length;
    this.#queues.markChanged();
  }

  /** Empties the state and its earlier copies. A repeated query does nothing, even after a restart. */
  async reset(inquiryId: string): Promise<void> {
    const queues = this.#queues;
    const { resetIds = [], earlierVersions = [] } = queues.record;
    if (resetIds.includes(inquiryId)) return;
    // A state that can't be read must still be replaceable.
    await this.#load().catch(() => {});
    this.#loading = Promise.resolve();
    this.#stored.keys = queues.record.stateKeys ?? 0;
    this.#replace([]);
    if (queues.record.hasValues)
      for (const each of earlierVersions) queues.put(EARLIER + sortable(each), undefined);
    queues.update({ resetIds: [...resetIds, inquiryId].slice(-RESET_IDS_KEPT) });
    this.onReset();
    await queues.commit();
  }

  /** Keeps a copy for a later revert. If this is a revert, it undoes the later versions' changes. */
  async passTo(version: number): Promise<void> {
    const queues = this.#queues;
    const { stateVersion = 0, earlierVersions = [] } = queues.record;
    if (version === stateVersion) return;
    await this.#load();
    const restored = earlierVersions.findLast((each) => each <= version);
    let kept = [...earlierVersions, stateVersion].slice(-EARLIER_VERSIONS_MAX);
    if (version < stateVersion) {
      kept = earlierVersions.filter((each) => each < version);
      if (restored !== undefined) {
        const found = await queues.valuesUnder<string[]>(EARLIER + sortable(restored));
        this.#replace(found.get("") ?? []);
      }
    } else if (this.#lines.length > 0)
      queues.put(EARLIER + sortable(stateVersion), [...this.#lines]);
    if (queues.record.hasValues)
      for (const each of earlierVersions.filter((each) => !kept.includes(each)))
        queues.put(EARLIER + sortable(each), undefined);
    queues.update({ stateVersion: version, earlierVersions: kept });
  }

  /** Called as a commit begins. */
  beginCommit(): void {
    const queues = this.#queues;
    if (this.#isReplaced) {
      for (let key = 0; key < this.#stored.keys; key++) queues.put(LOG + sortable(key), undefined);
      this.#stored = { lines: 0, keys: 0 };
    } else if (this.#stored.lines === this.#lines.length) return;
    this.#isReplaced = false;
    const fresh = this.#lines.slice(this.#stored.lines);
    if (fresh.length > 0) queues.put(LOG + sortable(this.#stored.keys++), fresh);
    this.#stored.lines = this.#lines.length;
    queues.record.stateKeys = this.#stored.keys;
  }

  #replace(lines: string[]): void {
    this.#lines = lines;
    this.#length = lines.reduce((sum, line) => sum + line.length, 0);
    this.#isReplaced = true;
    this.#queues.markChanged();
  }

  #load(): Promise<void> {
    const read = async (): Promise<void> => {
      if (!this.#queues.record.stateKeys) return;
      const values = await this.#queues.valuesUnder<string[]>(LOG);
      this.#lines = [...values.values()].flat();
      this.#length = this.#lines.reduce((sum, line) => sum + line.length, 0);
      this.#stored = { lines: this.#lines.length, keys: values.size };
    };
    this.#loading ??= read().catch((error: unknown) => {
      this.#loading = undefined;
      throw error;
    });
    return this.#loading;
  }
}
