import type { FleetEvent } from "../../core/api/fleet-event.ts";
import { newTag } from "../../core/platform/ids.ts";
import { keys } from "../state/layout.ts";
import type { Parts } from "../state/parts.ts";
import type { Transaction } from "../state/transaction.ts";
import { Watchers } from "../state/watchers.ts";
import { eventsOf } from "./events.ts";

const DEFAULT_EVENTS_KEPT = 100_000;
const EVENTS_PER_PAGE_MAX = 256;
const PAGES_READ_AT_ONCE = 16;
const SUBJECT = "feed";

interface Page {
  /** The number of the page's last event. */
  last: number;
  /** The tag of the process that wrote the page. A restore reuses numbers, but never with the same tag. */
  tag: string;
  events: FleetEvent[];
}

export interface Position {
  number: number;
  tag: string;
}

/** `gap` says that events were missed, and `quiet` that there have been none for a while. */
export type FeedItem = { position: Position; event: FleetEvent | "gap" | "quiet" };

interface FeedOptions extends Parts {
  eventsKept?: number;
}

/** The latest events, numbered. Each is stored in the same commit as the change that it describes. */
export class Feed {
  readonly #options: FeedOptions;
  readonly #tag: string;
  readonly #watchers: Watchers;
  readonly #ends = new WeakMap<Transaction, number>();
  /** The last event's number. It is unknown during a commit, and stays unknown if the commit is refused. */
  #last: number | undefined;
  #sinceTrim = Number.POSITIVE_INFINITY;
  /** Trimming resumes here, because LevelDB would otherwise scan the deleted pages again. */
  #trimmedTo = 0;

  constructor(options: FeedOptions) {
    this.#options = options;
    this.#tag = newTag(options.random).slice(0, 8);
    this.#watchers = new Watchers(options.clock);
    options.writer.beforeCommit(async (transaction) =>
      this.add(transaction, await eventsOf(transaction)),
    );
  }

  async add(transaction: Transaction, events: FleetEvent[]): Promise<void> {
    if (events.length === 0) return;
    let last = this.#ends.get(transaction) ?? this.#last ?? (await this.#end()).number;
    this.#last = undefined;
    await this.#trim(transaction, last);
    for (let at = 0; at < events.length; at += EVENTS_PER_PAGE_MAX) {
      const some = events.slice(at, at + EVENTS_PER_PAGE_MAX);
      last += some.length;
      transaction.put(keys.feedPage(last), { last, tag: this.#tag, events: some } satisfies Page);
    }
    this.#sinceTrim += events.length;
    this.#ends.set(transaction, last);
    transaction.afterCommit(() => {
      this.#last = last;
      this.#watchers.notify(SUBJECT);
    });
  }

  /** Follows the feed from `from`, or else from now. The first item is a `quiet` or `gap` with the position. */
  async *follow(
    from: Position | "start" | undefined,
    quietMs: number,
    signal: AbortSignal,
  ): AsyncGenerator<FeedItem> {
    const watch = this.#watchers.watch(SUBJECT, signal);
    try {
      let position = from === "start" ? START : (from ?? (await this.#end()));
      const isKnown = typeof from !== "object" || (await this.#contains(from));
      if (!isKnown) position = await this.#end();
      yield { position, event: isKnown ? "quiet" : "gap" };
      while (!signal.aborted) {
        const pages = await this.#pagesAfter(position.number, PAGES_READ_AT_ONCE);
        for (const { last, tag, events } of pages) {
          const before = last - events.length;
          const isFirst = from === "start" && position === START;
          if (before > position.number && !isFirst) yield { position, event: "gap" };
          for (const [index, event] of events.entries()) {
            if (before + index < position.number) continue;
            position = { number: before + index + 1, tag };
            yield { position, event };
          }
        }
        if (pages.length < PAGES_READ_AT_ONCE && !(await watch.changed(quietMs)))
          yield { position, event: "quiet" };
      }
    } finally {
      watch.close();
    }
  }

  async #contains({ number, tag }: Position): Promise<boolean> {
    if (number === 0) return true;
    const [page] = await this.#pagesAfter(number - 1, 1);
    return page?.tag === tag && page.last - page.events.length < number;
  }

  async #end(): Promise<Position> {
    const range = { prefix: keys.feedPage(), reverse: true, limit: 1 };
    const [page] = await this.#options.store.list<Page>(range);
    return page ? { number: page.value.last, tag: page.value.tag } : START;
  }

  async #pagesAfter(number: number, limit: number): Promise<Page[]> {
    const range = { prefix: keys.feedPage(), after: keys.feedPage(number), limit };
    return (await this.#options.store.list<Page>(range)).map(({ value }) => value);
  }

  /** Drops old pages. It runs only occasionally, because it has to read the store. */
  async #trim(transaction: Transaction, last: number): Promise<void> {
    const { eventsKept = DEFAULT_EVENTS_KEPT } = this.#options;
    const step = Math.ceil(eventsKept / 100);
    if (last <= eventsKept || this.#sinceTrim < step) return;
    this.#sinceTrim = 0;
    // Pages are read a few at a time, because a few hundred full pages are the whole feed.
    let after = this.#trimmedTo;
    for (let dropped = 0; dropped < 2 * step; dropped += PAGES_READ_AT_ONCE) {
      const pages = await this.#pagesAfter(after, PAGES_READ_AT_ONCE);
      const old = pages.filter((page) => page.last <= last - eventsKept);
      for (const page of old) transaction.put(keys.feedPage(page.last), undefined);
      after = old.at(-1)?.last ?? after;
      transaction.afterCommit(() => {
        this.#trimmedTo = after;
      });
      if (old.length < PAGES_READ_AT_ONCE) return;
    }
  }
}

const START: Position = { number: 0, tag: "0" };
