import {
  applyChanges,
  EMITTED_BYTES_MAX,
  type Emitted,
  type Item,
  type Loaded,
  REPORT_AFTER,
  type Report,
  type StateChange,
} from "../../../../handler-protocol.ts";
import { Buffer, toBuffer, viewOf } from "./buffer.ts";
import { console } from "./console.ts";
import { idleMs, nextTurn } from "./event-loop.ts";
import { HandlerState } from "./handler-state.ts";
import { host } from "./host.ts";
import { inspect } from "./inspect.ts";
import { TextDecoder } from "./text.ts";

type Emit = (value: unknown, options?: { topic?: unknown }) => void;

interface Exports {
  onMessage?(message: Message, state: unknown, emit: Emit): unknown;
  onTick?(time: number, state: unknown, emit: Emit): unknown;
  default?: Exports;
}

/** Reading the clock costs a fifth of a short call, so quick calls share a reading. */
const CALLS_PER_CLOCK_READING_MAX = 16;

class Message {
  topic: string;
  text: string;
  time: number;
  #bytes: Buffer | undefined;

  constructor(time: number, topic: string, text: string | null, base64?: string) {
    this.topic = topic;
    if (text === null) this.#bytes = toBuffer(base64, "base64");
    this.text = text ?? new TextDecoder().decode(this.#bytes);
    this.time = time;
  }

  get bytes(): Buffer {
    this.#bytes ??= toBuffer(this.text);
    return this.#bytes;
  }
}

export function definesHandler(exports: Exports | undefined): boolean {
  return typeof exports?.onMessage === "function" || typeof exports?.onTick === "function";
}

/** Takes the stored state before the script runs. The returned function then calls its handler for ever. */
export function prepareHandler(): (exports: Exports) => Promise<never> {
  const changes = JSON.parse(host.exchange("{}", undefined)) as StateChange[][];
  const state = new HandlerState(applyChanges(changes.flat()));
  return (exports) =>
    handleItems(definesHandler(exports) ? exports : (exports.default ?? {}), state);
}

async function handleItems(handler: Exports, state: HandlerState): Promise<never> {
  const hasOnMessage = typeof handler.onMessage === "function";
  const loaded: Loaded = { hasOnMessage, hasOnTick: typeof handler.onTick === "function" };
  let items = JSON.parse(host.exchange(JSON.stringify(loaded), idleMs())) as Item[];
  for (let next = 0; ; ) {
    const calls = new Calls(handler, state);
    const startMs = host.now();
    for (let readAt = 1; next < items.length && calls.emittedLength < REPORT_AFTER.emittedBytes; ) {
      const pending = calls.make(items[next++] as Item);
      if (pending) await pending;
      else if (calls.report.handled < readAt) continue;
      if (host.now() - startMs >= REPORT_AFTER.ms) break;
      readAt += Math.min(readAt, CALLS_PER_CLOCK_READING_MAX);
    }
    const changed = state.report();
    const report = JSON.stringify({ ...calls.report, state: changed?.kind });
    const waitMs = idleMs();
    const reply = host.exchange(changed ? `${report}\n${changed.json}` : report, waitMs);
    if (next === items.length) [items, next] = [JSON.parse(reply) as Item[], 0];
    // The script's own timers and requests get their turn between batches.
    if (waitMs !== undefined) await nextTurn();
  }
}

/** The calls that one report covers. */
class Calls {
  readonly report: Report = { handled: 0, emitted: [], failed: [] };
  emittedLength = 0;
  readonly #handler: Exports;
  readonly #state: HandlerState;
  #isOpen = false;
  #lengthBefore = 0;

  constructor(handler: Exports, state: HandlerState) {
    this.#handler = handler;
    this.#state = state;
  }

  /** Returns a promise only if the handler does. */
  make(item: Item): Promise<void> | undefined {
    const index = this.report.handled;
    const emit: Emit = (value, options) => this.#emit(index, value, options?.topic);
    this.#lengthBefore = this.emittedLength;
    this.#isOpen = true;
    try {
      const state = this.#state.use();
      const result =
        item.length === 1
          ? this.#handler.onTick?.(item[0], state, emit)
          : this.#handler.onMessage?.(new Message(item[0], item[1], item[2], item[3]), state, emit);
      if (result instanceof Promise)
        return result.then(() => this.#keep()).catch((error: unknown) => this.#undo(error));
      this.#keep();
    } catch (error) {
      this.#undo(error);
    }
    return undefined;
  }

  #keep(): void {
    this.#state.keep();
    this.#isOpen = false;
    this.report.handled++;
  }

  #undo(error: unknown): void {
    console.error(error);
    // Memory that the script holds outside its state would fail every later call too.
    if (error === null || String((error as Error | undefined)?.message) === "out of memory")
      host.exit(1);
    const { emitted, failed } = this.report;
    const index = this.report.handled++;
    this.#isOpen = false;
    this.#state.undo();
    while (emitted.at(-1)?.[0] === index) emitted.pop();
    this.emittedLength = this.#lengthBefore;
    failed.push([index, reasonOf(error)]);
  }

  #emit(index: number, value: unknown, topic: unknown): void {
    if (!this.#isOpen || index !== this.report.handled)
      throw new Error(
        "emit was called after its handler had returned. Await the work, or emit from onTick",
      );
    const bytes = typeof value === "string" ? undefined : bytesIn(value);
    const payload =
      typeof value === "string" ? value : (bytes?.toString("base64") ?? JSON.stringify(value));
    if (payload === undefined) throw new TypeError(`emit can't send ${inspect(value)}`);
    const isLong = 3 * payload.length > EMITTED_BYTES_MAX.message;
    const size = bytes?.length ?? (isLong ? Buffer.byteLength(payload) : payload.length);
    if (size > EMITTED_BYTES_MAX.message)
      throw new RangeError(
        `emit was given ${size} bytes, and the limit is ${EMITTED_BYTES_MAX.message}`,
      );
    // Each message counts for more than its payload, so that empty ones are limited too.
    this.emittedLength += size + 32;
    if (this.emittedLength - this.#lengthBefore > EMITTED_BYTES_MAX.call)
      throw new RangeError(`One call may emit at most ${EMITTED_BYTES_MAX.call} bytes`);
    const emitted: Emitted = [index, payload];
    if (bytes || topic !== undefined) emitted.push(bytes !== undefined);
    if (topic !== undefined) emitted.push(String(topic));
    this.report.emitted.push(emitted);
  }
}

function bytesIn(value: unknown): Buffer | undefined {
  if (value instanceof ArrayBuffer) return viewOf(new Uint8Array(value));
  if (value instanceof Promise) throw new TypeError("emit was given a promise. Await it first");
  return value instanceof Uint8Array ? viewOf(value) : undefined;
}

/** The error's message, and its place in the user's file. */
function reasonOf(error: unknown): string {
  if (!(error instanceof Error)) return `The handler threw ${inspect(error)}`.slice(0, 1000);
  const place = /\n {4}at (?:.* \()?([^)\n]+)/.exec(error.stack ?? "")?.[1];
  return `${place ? `${place}: ` : ""}${error.name}: ${error.message}`.slice(0, 1000);
}
