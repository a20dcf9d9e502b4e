import pg from "pg";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { Database } from "../../orchestrator/storage/postgres/database.ts";
import { Lease } from "../../orchestrator/storage/postgres/lease.ts";
import { PostgresStore } from "../../orchestrator/storage/postgres/store.ts";
import { platform, scratch } from "../support/environment.ts";
import { hasPgBouncer, hasPostgres, usePostgres } from "../support/postgres.ts";

const put = (store, entries) =>
  store.commit(
    Object.entries(entries).map(([key, value]) => ({ key, value })),
    { sync: true },
  );
const keysOf = async (store, range) => (await store.list(range)).map(({ key }) => key).join(" ");

function behavesAsAStore(open) {
  test("keys sort by their bytes, and lists go either way from any key", async () => {
    const store = await open();
    await put(store, { "a/b": 1, "a/B": 1, "a/-": 1, "a/_": 1, "a/b/c": 1, a: 1, a0: 1, "%/b": 1 });
    expect(await keysOf(store, { prefix: "a/" })).toBe("a/- a/B a/_ a/b a/b/c");
    expect(await keysOf(store, { prefix: "a/", after: "a/B", limit: 2 })).toBe("a/_ a/b");
    expect(await keysOf(store, { prefix: "a/", after: "a/_", reverse: true })).toBe("a/B a/-");
    expect(await keysOf(store, { prefix: "a/", after: "zzz", reverse: true, limit: 1 })).toBe(
      "a/b/c",
    );
    expect(await keysOf(store, { prefix: "%" })).toBe("%/b");
    expect(await keysOf(store, { prefix: "a/", limit: 0 })).toBe("");
  });

  test("values come back as they were, and keys that no record has find nothing", async () => {
    const store = await open();
    const value = {
      z: "NUL \0, half a pair \ud800, 'quotes' \\ {braces}",
      a: [2 ** 53 - 1, false, 0],
    };
    await put(store, { key: value, no: false });
    expect(JSON.stringify(await store.get("key"))).toBe(JSON.stringify(value));
    expect([
      await store.get("no"),
      await store.get("key\0"),
      await store.list({ prefix: "\0" }),
    ]).toEqual([false, undefined, []]);
  });

  test("of two changes to a key the later stands, and a commit is whole or nothing", async () => {
    const store = await open();
    const changes = [
      ["a", 1],
      ["a", undefined],
      ["b", undefined],
      ["b", 2],
      ["b", 3],
    ];
    await store.commit(
      changes.map(([key, value]) => ({ key, value })),
      { sync: true },
    );
    await expect(put(store, { b: undefined, c: 1n })).rejects.toThrow("refused the write");
    await put(store, { d: 4 });
    expect(await store.list({ prefix: "" })).toEqual([
      { key: "b", value: 3 },
      { key: "d", value: 4 },
    ]);
  });

  test("a snapshot does not see the commits that go on beside it", async () => {
    const store = await open();
    await put(store, Object.fromEntries(Array.from({ length: 2500 }, (_, n) => [`k${n}`, n])));
    let count = 0;
    for await (const page of store.snapshot()) {
      count += page.length;
      await put(store, { k999: undefined, [`z${count}`]: 1 });
    }
    expect(count).toBe(2500);
  });
}

describe("Level", () => {
  behavesAsAStore(async () => {
    const store = await openLevelStore(scratch());
    onTestFinished(() => store.close());
    return store;
  });
});

/** `route` gives the URL that the store dials, for a database's own. */
function behavesInPostgres(postgres, route) {
  async function leadOn(url, answerMsMax = 60_000) {
    const database = new Database(route(url), { connections: 4, answerMsMax });
    await database.createTables();
    const lease = await Lease.take(database, platform);
    onTestFinished(() => Promise.resolve(lease?.close()).then(() => database.close()));
    return lease && Object.assign(new PostgresStore(database, lease), { lease });
  }

  behavesAsAStore(async () => leadOn(await postgres.database()));

  test("one of many gets the lease, and once it has been taken over its commits are refused", async () => {
    const url = await postgres.database();
    const leaders = (await Promise.all([1, 2, 3, 4].map(() => leadOn(url)))).filter(Boolean);
    expect(leaders).toHaveLength(1);
    await put(leaders[0], { by: "old" });
    await postgres.query(
      url,
      "UPDATE dunlin_lease SET expires_at = '-infinity', holder = 'frozen'",
    );
    const next = await leadOn(url);
    await expect(put(leaders[0], { by: undefined, late: true })).rejects.toThrow("still leads");
    await expect(leaders[0].replaceAll([], "other")).rejects.toThrow();
    expect(await next.list({ prefix: "" })).toEqual([{ key: "by", value: "old" }]);
  });

  test("a commit that timed out can't land after the store has been read back", async () => {
    const url = await postgres.database();
    const store = await leadOn(url, 1000);
    await put(store, { key: 1 });
    const blocker = new pg.Client(url);
    await blocker.connect();
    await blocker.query("BEGIN; SELECT FROM dunlin_entries FOR UPDATE");
    await expect(put(store, { key: 2 })).rejects.toThrow("timeout");
    const reading = store.get("key");
    await blocker.end();
    const read = await reading;
    await expect
      .poll(() =>
        postgres.query(
          url,
          "SELECT FROM pg_stat_activity WHERE query LIKE '%WITH held%' AND state = 'active' AND pid <> pg_backend_pid()",
        ),
      )
      .toEqual([]);
    expect(await store.get("key")).toBe(read);
  });

  const ENTRIES = Object.fromEntries(Array.from({ length: 2500 }, (_, n) => [`k${n}`, n]));
  const countOf = async (pages) => {
    let count = 0;
    for await (const page of pages) count += page.length;
    return count;
  };
  const copiesIn = (url) =>
    postgres.query(url, "SELECT tablename FROM pg_tables WHERE tablename ~ 'snapshot|staged'");

  test("snapshots in a row, at once and given up leave nothing in a session or the database", async () => {
    const url = await postgres.database();
    const store = await leadOn(url);
    await put(store, ENTRIES);
    for await (const _ of store.snapshot()) break;
    expect(await countOf(store.snapshot())).toBe(2500);
    expect(await Promise.all([1, 2, 3].map(() => countOf(store.snapshot())))).toEqual([
      2500, 2500, 2500,
    ]);
    expect(await copiesIn(url)).toEqual([]);
    const state = `SELECT name FROM pg_cursors UNION SELECT name FROM pg_prepared_statements
      UNION SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
      UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory'`;
    expect(await postgres.query(route(url), state)).toEqual([]);
  });

  test("a copy that a dump kept from being dropped is gone before the next one is made", async () => {
    const url = await postgres.database();
    const store = await leadOn(url);
    await put(store, ENTRIES);
    const [first, second] = [store.snapshot(), store.snapshot()];
    await first.next();
    const [locked] = await copiesIn(url);
    const dump = new pg.Client(url);
    await dump.connect();
    await dump.query(`BEGIN; LOCK ${locked.tablename} IN ACCESS SHARE MODE`);
    expect([await countOf(first), await copiesIn(url)]).toEqual([1500, [locked]]);
    await dump.end();
    await second.next();
    expect(await copiesIn(url)).not.toContainEqual(locked);
    expect([await countOf(second), await copiesIn(url)]).toEqual([1500, []]);
  });

  test("a snapshot whose reader stalls holds up no restore, and still ends as it began", async () => {
    const store = await leadOn(await postgres.database());
    await put(store, ENTRIES);
    const pages = store.snapshot();
    await pages.next();
    await store.replaceAll([[{ key: "restored", value: 1 }]], "fingerprint");
    expect([await keysOf(store, { prefix: "" }), await countOf(pages)]).toEqual(["restored", 1500]);
  });

  test("a crash of the database fails a snapshot rather than shorten it, and the next term tidies up", async () => {
    const url = await postgres.database();
    const store = await leadOn(url);
    await put(store, ENTRIES);
    const [cut, abandoned] = [store.snapshot(), store.snapshot()];
    await Promise.all([cut.next(), abandoned.next()]);
    await postgres.crash();
    await postgres.start();
    await expect.poll(() => store.get("k1")).toBe(1);
    await expect(countOf(cut)).rejects.toThrow("restarted during the backup");
    expect(await copiesIn(url)).toHaveLength(1);
    await store.dropLeftovers();
    expect([await copiesIn(url), await countOf(store.snapshot())]).toEqual([[], 2500]);
  });
}

describe.runIf(hasPostgres())("PostgreSQL", () => {
  const postgres = usePostgres();

  describe("directly", () => behavesInPostgres(postgres, (url) => url));

  describe.runIf(hasPgBouncer())("behind PgBouncer in transaction mode", () => {
    let pooled: (url: string) => string;
    beforeAll(async () => {
      // With one connection to the server, whatever holds it or leaves state in it shows.
      pooled = await postgres.startPooler({ default_pool_size: 1 });
    });
    behavesInPostgres(postgres, (url) => pooled(url));
  });
});
