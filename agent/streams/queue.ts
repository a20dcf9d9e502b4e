import { KiB, MiB } from "../../core/base/units.ts";
import { type Change, type Store, sortable } from "../../core/platform/store.ts";

/** A block is read and deleted as one, so these bound the memory of a queue of any length. */
const BLOCK = { messagesMax: 500, bytesMax: 256 * KiB };
/** This many bytes of committed blocks stay in memory, for a reader that is only a little behind. */
const RECENT_BYTES_MAX = MiB;
/** Frequent commits make small blocks, so up to this many are read at once. */
const BLOCKS_READ_MAX = 32;
/** What a stored message takes beside its topic, its payload and its details. */
const OVERHEAD_BYTES = 24;

export interface Message<Details = never> {
  /** When it arrived, by the device's clock. */
  atMs: number;
  topic: string;
  payload: Buffer;
  details?: Details;
  /** Called if it is handled completely while it is in memory. This field is not stored. */
  onHandled?: () => void;
  /** The message can't be taken until it is committed. This field is not stored. */
  isHeld?: boolean;
}

/** Messages that were pushed one after another. They are stored under one key. */
interface Block<Details> {
  number: number;
  /** A finished message leaves a hole, so that the others keep their indexes. */
  messages: (Message<Details> | undefined)[];
  unfinished: number;
  bytes: number;
  isStored: boolean;
}

/** The payload is in base64. A message that was finished before its block was stored is null. */
type StoredMessage<Details> = [atMs: number, topic: string, payload: string, details?: Details];
type StoredBlock<Details> = (StoredMessage<Details> | null)[];

/** A message that has been taken. It stays in the queue until it is finished. */
export interface Entry<Details = never> {
  message: Message<Details>;
  block: Block<Details>;
  index: number;
}

export interface QueueTotals {
  messages: number;
  bytes: number;
  /** Blocks before this one have been counted as lost, and must not be read again. */
  firstBlock: number;
  nextBlock: number;
  /** When the oldest message arrived, as of the last time that the reader had no message. */
  oldestAtMs?: number;
}

export interface QueueOptions {
  store: Store;
  prefix: string;
  totals: QueueTotals | undefined;
  /** Retries a read of the store until it succeeds. Returns undefined if the data is damaged. */
  read<T>(attempt: () => Promise<T>): Promise<T | undefined>;
  onChange(): void;
  /** Called when `take` may have a message that it did not have before. */
  onReadable(): void;
  /** Called with the number of messages that could not be read back. */
  onLoss(messages: number): void;
}

/**
 * A first-in, first-out queue of messages in a store. Messages may be finished in any order. Its
 * owner commits its `changes`, so that several queues can share one atomic commit. A message that
 * is finished before that is never written.
 */
export class Queue<Details = never> {
  readonly totals: QueueTotals;
  /** A job that wants fewer messages in memory lowers this. */
  blockMessagesMax = BLOCK.messagesMax;
  readonly #options: QueueOptions;
  /** The block that takes new messages. */
  #open: Block<Details> | undefined;
  /** The blocks that the store does not have yet, oldest first. */
  readonly #uncommitted = new Map<number, Block<Details>>();
  /** Committed blocks that directly follow the reader's, oldest first. */
  readonly #ahead = new Map<number, Block<Details>>();
  #aheadBytes = 0;
  #blocksPerRead = 1;
  readonly #changed = new Set<Block<Details>>();
  readonly #taken = new Set<Entry<Details>>();
  /** Entries that were taken and put back. The next to take is last. */
  #returned: Entry<Details>[] = [];
  #reader: { number: number; block?: Block<Details>; index: number };
  #loading: Promise<void> | undefined;

  constructor(options: QueueOptions) {
    this.#options = options;
    this.totals = { messages: 0, bytes: 0, firstBlock: 0, nextBlock: 0, ...options.totals };
    this.#reader = { number: this.totals.firstBlock - 1, index: 0 };
  }

  get hasChanges(): boolean {
    return this.#changed.size > 0;
  }

  get hasUntaken(): boolean {
    return this.totals.messages > this.#taken.size;
  }

  /** Whether `take` waits for the disk. */
  get isLoading(): boolean {
    return this.#loading !== undefined;
  }

  get oldestAtMs(): number | undefined {
    if (this.totals.messages === 0) return undefined;
    const [oldest = this.#returned.at(-1)] = this.#taken;
    return oldest?.message.atMs ?? this.totals.oldestAtMs;
  }

  /** The size of the messages that are only in memory. */
  get uncommittedBytes(): number {
    let bytes = 0;
    for (const block of this.#uncommitted.values()) bytes += block.bytes;
    return bytes;
  }

  /** The first and the last key of the blocks that the reader has passed. */
  get keysRead(): [first: string, last: string] {
    return [this.#key("block"), this.#key("block", this.#reader.number)];
  }

  push(message: Message<Details>): void {
    const block = this.#open ?? this.#newBlock();
    const bytes = storedBytesOf(message);
    block.messages.push(message);
    block.unfinished++;
    block.bytes += bytes;
    if (this.totals.messages++ === 0) this.totals.oldestAtMs = message.atMs;
    this.totals.bytes += bytes;
    const messagesMax = Math.min(this.blockMessagesMax, BLOCK.messagesMax);
    const isFull = block.messages.length >= messagesMax || block.bytes >= BLOCK.bytesMax;
    this.#open = isFull ? undefined : block;
    this.#changed.add(block);
    this.#options.onChange();
    this.#options.onReadable();
  }

  /** Takes the oldest message. If it must first be read from disk, `onReadable` is called later. */
  take(): Entry<Details> | undefined {
    const entry = this.#returned.pop() ?? this.#readNext();
    if (!entry) return undefined;
    if (this.#taken.size === 0) this.totals.oldestAtMs = entry.message.atMs;
    this.#taken.add(entry);
    return entry;
  }

  /** Takes, one by one, the messages that are in the queue now. */
  async *takeAll(): AsyncGenerator<Entry<Details>> {
    this.#open = undefined;
    const end = this.totals.nextBlock;
    for (;;) {
      const entry = this.take();
      if (entry && entry.block.number >= end) return this.#putBack([entry]);
      if (entry) yield entry;
      else if (this.#loading) await this.#loading;
      else return;
    }
  }

  finish(entry: Entry<Details>): void {
    const { block, index, message } = entry;
    if (!this.#taken.delete(entry)) return;
    const bytes = storedBytesOf(message);
    block.messages[index] = undefined;
    block.unfinished--;
    block.bytes -= bytes;
    // After damage, a message that was finished before may come again.
    this.totals.messages = Math.max(this.totals.messages - 1, 0);
    this.totals.bytes = Math.max(this.totals.bytes - bytes, 0);
    if (block.unfinished > 0 || block.isStored) {
      this.#changed.add(block);
      this.#options.onChange();
      return;
    }
    this.#changed.delete(block);
    this.#uncommitted.delete(block.number);
    if (block === this.#open) this.#open = undefined;
  }

  /** Makes the messages that were taken and not finished the next to be taken. */
  rewind(): void {
    this.#putBack([...this.#taken]);
  }

  /** What has changed since the last call. `onCommitted` must be called once that is stored. */
  changes(): { changes: Change[]; onCommitted(): void } {
    const blocks = [...this.#changed];
    this.#changed.clear();
    this.#open = undefined;
    return {
      changes: blocks.flatMap((block) => this.#changesOf(block)),
      onCommitted: () => {
        const fresh = blocks.filter(({ number }) => this.#uncommitted.delete(number));
        for (const block of fresh) this.#keepForReader(block);
        if (fresh.length > 0) this.#options.onReadable();
      },
    };
  }

  /** Lists the committed messages after that ID, without taking them. IDs sort by age. */
  async *stored(afterId = ""): AsyncGenerator<[id: string, message: Message<Details>]> {
    let number = afterId ? Number.parseInt(afterId, 10) - 1 : this.totals.firstBlock - 1;
    for (let [block] = await this.#load(number); block; [block] = await this.#load(number)) {
      number = block.number;
      for (const [index, message] of block.messages.entries()) {
        const id = `${sortable(number)}-${String(index).padStart(3, "0")}`;
        if (message && id > afterId) yield [id, message];
      }
    }
  }

  #newBlock(): Block<Details> {
    const number = this.totals.nextBlock++;
    const block = { number, messages: [], unfinished: 0, bytes: 0, isStored: false };
    this.#uncommitted.set(number, block);
    return block;
  }

  #putBack(entries: Entry<Details>[]): void {
    for (const entry of entries) this.#taken.delete(entry);
    this.#returned = [...this.#returned, ...entries].sort(
      (a, b) => b.block.number - a.block.number || b.index - a.index,
    );
  }

  #readNext(): Entry<Details> | undefined {
    while (!this.#loading) {
      const { number, block } = this.#reader;
      while (block && this.#reader.index < block.messages.length) {
        const { index } = this.#reader;
        const message = block.messages[index];
        if (message?.isHeld && this.#uncommitted.has(number)) return undefined;
        this.#reader.index++;
        if (message) return { message, block, index };
      }
      if (number + 1 >= this.totals.nextBlock) break;
      const next = this.#uncommitted.get(number + 1) ?? this.#takeAhead();
      if (next) this.#reader = { number: next.number, block: next, index: 0 };
      else this.#loading = this.#loadNext();
    }
    if (!this.#loading && this.#taken.size === 0 && this.totals.messages > 0)
      this.#countRestAsLost();
    return undefined;
  }

  /** Keeps a block in memory if no block between the reader and it is only on disk. */
  #keepForReader(block: Block<Details>): void {
    const { number, bytes } = block;
    const isNext = number === this.#reader.number + 1 || this.#ahead.has(number - 1);
    if (!isNext || this.#loading || this.#aheadBytes + bytes > RECENT_BYTES_MAX) return;
    this.#ahead.set(number, block);
    this.#aheadBytes += bytes;
  }

  #takeAhead(): Block<Details> | undefined {
    const [block] = this.#ahead.values();
    if (!block) return undefined;
    this.#ahead.delete(block.number);
    this.#aheadBytes -= block.bytes;
    return block;
  }

  async #loadNext(): Promise<void> {
    const { number } = this.#reader;
    // The store already has every block before this one, so the read below can miss none.
    const inMemory = [...this.#uncommitted.values()].find((block) => block.number > number);
    const last = this.totals.nextBlock - 1;
    const stored = await this.#load(number, this.#blocksPerRead);
    for (const block of stored.filter((each) => each.number < (inMemory?.number ?? last + 1))) {
      this.#ahead.set(block.number, block);
      this.#aheadBytes += block.bytes;
    }
    const isSmall = this.#aheadBytes < BLOCK.bytesMax / 2;
    this.#blocksPerRead = isSmall
      ? Math.min(2 * this.#blocksPerRead, BLOCKS_READ_MAX)
      : Math.ceil(this.#blocksPerRead / 2);
    const block = this.#takeAhead() ?? inMemory;
    this.#reader = { number: block?.number ?? last, block, index: 0 };
    this.#loading = undefined;
    this.#options.onReadable();
  }

  /** The reader has reached the end, so any messages that are still counted were in damaged blocks. */
  #countRestAsLost(): void {
    const { messages } = this.totals;
    Object.assign(this.totals, { messages: 0, bytes: 0, firstBlock: this.totals.nextBlock });
    this.#options.onLoss(messages);
  }

  /** The first stored blocks after that number. A damaged block is skipped. */
  async #load(afterNumber: number, blocksMax = 1): Promise<Block<Details>[]> {
    const { store, read } = this.#options;
    const prefix = this.#key("block");
    for (let after = afterNumber, limit = blocksMax; after + 1 < this.totals.nextBlock; limit = 1) {
      const range = { prefix, after: after < 0 ? undefined : this.#key("block", after), limit };
      const found = await read(() => store.list<StoredBlock<Details>>(range));
      if (!found && limit === 1) after++;
      if (!found) continue;
      const blocks: Block<Details>[] = [];
      for (const { key, value } of found) {
        const number = Number(key.slice(prefix.length));
        const finished = await read(() => store.get<string>(this.#key("finished", number)));
        blocks.push(decodeBlock(number, value, finished ?? ""));
      }
      return blocks;
    }
    return [];
  }

  /** A block is written once. After that, one digit for each message says whether it is finished. */
  #changesOf(block: Block<Details>): Change[] {
    const key = this.#key("block", block.number);
    if (!block.isStored) {
      block.isStored = true;
      return [{ key, value: block.messages.map(encodeMessage) }];
    }
    const finishedKey = this.#key("finished", block.number);
    if (block.unfinished === 0) return [key, finishedKey].map((key) => ({ key, value: undefined }));
    return [{ key: finishedKey, value: block.messages.map((each) => (each ? 0 : 1)).join("") }];
  }

  #key(kind: "block" | "finished", number?: number): string {
    return `${this.#options.prefix}${kind}/${number === undefined ? "" : sortable(number)}`;
  }
}

export function storedBytesOf({ topic, payload, details }: Message<unknown>): number {
  const detailBytes = details ? JSON.stringify(details).length : 0;
  return OVERHEAD_BYTES + topic.length + Math.ceil(payload.length / 3) * 4 + detailBytes;
}

function encodeMessage<Details>(
  message: Message<Details> | undefined,
): StoredMessage<Details> | null {
  if (!message) return null;
  const { atMs, topic, payload, details } = message;
  const base64 = payload.toString("base64");
  return details ? [atMs, topic, base64, details] : [atMs, topic, base64];
}

function decodeBlock<Details>(
  number: number,
  stored: StoredBlock<Details>,
  finished: string,
): Block<Details> {
  const messages = stored.map((each, index): Message<Details> | undefined => {
    if (!each || finished[index] === "1") return undefined;
    const [atMs, topic, base64, details] = each;
    return { atMs, topic, payload: Buffer.from(base64, "base64"), details };
  });
  const waiting = messages.filter((each) => each !== undefined);
  const bytes = waiting.reduce((sum, each) => sum + storedBytesOf(each), 0);
  return { number, messages, unfinished: waiting.length, bytes, isStored: true };
}
