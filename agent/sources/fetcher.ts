import { sha256 } from "../../core/platform/ids.ts";
import type { CachedFile, Origin } from "../cache/cached-file.ts";
import type { FileCache } from "../cache/file-cache.ts";
import type { WithRetry } from "../link/transfer-retry.ts";
import type { StagingContext } from "./source.ts";

/** What a server sends: a whole file, or the rest of a partly cached one. */
export interface Delivery {
  /** Present if the file is sent from its start. */
  origin?: Origin;
  chunks: AsyncIterable<Uint8Array>;
  /** Called with each chunk once it has been written. */
  release?(chunk: Uint8Array): void;
  discard?(): void;
}

export interface Wanted {
  /** Identifies the file in the cache, whatever its version. */
  identity: string;
  /** Requests the missing bytes. Returns undefined if the cached file is whole and current. */
  request(file: Readonly<CachedFile>): Promise<Delivery | undefined>;
  /** True if the file comes from a store on this node, so that it is not network traffic. */
  isNearby?: boolean;
}

type Context = Pick<StagingContext, "signal" | "traffic" | "charge" | "expect" | "onRetry">;

/** Fetches remote files into the cache. Concurrent users share a download, and downloads resume. */
export class Fetcher {
  readonly withRetry: WithRetry;
  readonly #cache: FileCache;

  constructor(cache: FileCache, withRetry: WithRetry) {
    this.#cache = cache;
    this.withRetry = withRetry;
  }

  peek(identity: string): Promise<Readonly<CachedFile> | undefined> {
    return this.#cache.peek(keyOf(identity));
  }

  /** Sorts cached items first, because fetching the others could evict them. */
  cachedFirst<Item>(items: Item[], identityOf: (item: Item) => string): Item[] {
    const cached = new Set(
      items.filter((item) => this.#cache.bytesUnder(keyOf(identityOf(item))) > 0),
    );
    return [...cached, ...items.filter((item) => !cached.has(item))];
  }

  /** Calls `take` with the whole file, while nobody can replace or evict it. */
  fetch<T>(wanted: Wanted, context: Context, take: (file: CachedFile) => Promise<T>): Promise<T> {
    const { signal, traffic, charge, expect } = context;
    return this.#cache.use(keyOf(wanted.identity), signal, async (file) => {
      let [fetchedBytes, furthest] = [0, file.isWhole ? 0 : file.bytes];
      let coveredBytes = furthest;
      await this.withRetry(context, async (madeProgress) => {
        const delivery = await wanted.request(file);
        if (!delivery) return;
        async function* counted(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
          let position = file.bytes;
          for await (const chunk of chunks) {
            position += chunk.length;
            const travelled = wanted.isNearby ? 0 : chunk.length;
            fetchedBytes += travelled;
            traffic.fetchedBytes += travelled;
            if (position > coveredBytes) charge(position - coveredBytes);
            coveredBytes = Math.max(coveredBytes, position);
            // A server that can't resume sends the same bytes again, which is not progress.
            if (position > furthest) {
              madeProgress();
              furthest = position;
            }
            yield chunk;
          }
        }
        try {
          if (delivery.origin) await file.begin(delivery.origin);
          const { size = 0 } = file.origin ?? {};
          expect(Math.max(0, size - coveredBytes));
          coveredBytes = Math.max(coveredBytes, size);
          await this.#cache.makeSpace(size);
          await this.#cache.requireDisk(size - file.bytes);
          await file.complete(counted(delivery.chunks), delivery.release);
        } finally {
          delivery.discard?.();
        }
      });
      traffic.localBytes += Math.max(0, file.bytes - fetchedBytes);
      return take(file);
    });
  }

  /** Caches text that was computed on this node. */
  keep(identity: string, text: string, signal: AbortSignal): Promise<void> {
    return this.#cache.use(keyOf(identity), signal, async (file) => {
      await file.begin({});
      await file.complete([Buffer.from(text)]);
    });
  }
}

/** The prefix keeps a job from sending inline data whose digest is another input's key. */
function keyOf(identity: string): string {
  return `remote-${sha256(identity)}`;
}
