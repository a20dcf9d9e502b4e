import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { directoryWith, native, useSql } from "../support/sql.ts";

const query = useSql();
const ACCOUNTS = 2000;
const BANK = `
  CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER, padding TEXT);
  CREATE TABLE transfers (id INTEGER PRIMARY KEY);
  INSERT INTO accounts SELECT value, 0, printf('%500d', value) FROM generate_series(1, ${ACCOUNTS});`;
/** Each transfer changes pages that lie far apart, and both tables. */
const transfer = (count) => `BEGIN;
  UPDATE accounts SET balance = balance + 1 WHERE id = ${1 + ((count * 37) % 1000)};
  UPDATE accounts SET balance = balance - 1 WHERE id = ${1001 + ((count * 91) % 1000)};
  INSERT INTO transfers VALUES (NULL); COMMIT;\n`;
const AUDIT = `SELECT count(*), sum(balance), sum(abs(balance)) / 2 - (SELECT count(*) FROM transfers),
  (SELECT count(*) FROM transfers) FROM accounts`;

function bankWith(mode) {
  const path = join(directoryWith({}), "bank.db");
  native(path, `PRAGMA journal_mode = ${mode}; ${BANK}`);
  return path;
}

/** Only the database's own file is mounted, as `dunlin query` does. */
function ask(statement, hostPath, options) {
  const mounts = [{ hostPath, guestPath: "/bank.db", writable: false }];
  return query(
    statement,
    {},
    { mounts, Tables: { accounts: "/bank.db", transfers: "/bank.db" }, ...options },
  );
}

function startWriter(path) {
  const writer = spawn("sqlite3", ["-bail", path], { stdio: ["pipe", "pipe", "inherit"] });
  writer.stdin.on("error", () => {});
  onTestFinished(() => void writer.kill("SIGKILL"));
  const run = (script) => {
    writer.stdin.write(`.output /dev/null\n${script}\n.output\nSELECT 1;\n`);
    return once(writer.stdout, "data");
  };
  return { writer, run };
}

const settled = (path) =>
  expect.poll(() => Date.now() - statSync(path).ctimeMs).toBeGreaterThan(2100);

test.for([
  "journal_mode = WAL",
  "journal_mode = WAL; PRAGMA wal_autocheckpoint = 50",
  "journal_mode = DELETE",
  "journal_mode = TRUNCATE",
  "journal_mode = PERSIST; PRAGMA locking_mode = EXCLUSIVE",
])("a query sees whole transactions of a busy writer with %s", async (pragma) => {
  const path = bankWith("DELETE");
  const { writer, run } = startWriter(path);
  await run(`PRAGMA ${pragma};`);
  let [count, isWriting] = [0, true];
  const writing = (async () => {
    while (isWriting) await run(transfer(count++));
  })();
  const seen = new Set();
  while (seen.size < 20) {
    const before = count - 1;
    const answer = await ask(AUDIT, path);
    expect(answer).toMatchObject({
      rows: [[ACCOUNTS, 0, 0, expect.toSatisfy((n) => n >= before)]],
    });
    seen.add(answer.rows[0][3]);
  }
  isWriting = false;
  await writing;
  expect(writer.exitCode).toBeNull();
});

test.for(["WAL", "DELETE"])(
  "a crash with %s leaves the last commit, and a query changes no file",
  async (mode) => {
    const path = bankWith(mode);
    const { writer, run } = startWriter(path);
    // The small cache makes SQLite write the open transaction's pages.
    await run(
      `${transfer(0)} PRAGMA cache_size = 5; BEGIN; UPDATE accounts SET balance = 9, padding = padding || padding;`,
    );
    writer.kill("SIGKILL");
    await once(writer, "exit");
    const directory = join(path, "..");
    const contents = () =>
      readdirSync(directory)
        .map((name) => readFileSync(join(directory, name), "hex"))
        .join();
    const before = contents();
    expect(await ask(AUDIT, path)).toMatchObject({ rows: [[ACCOUNTS, 0, 0, 1]] });
    await settled(path);
    // A database that does not change needs no room for a copy.
    const inPlace = {
      Resources: { Disk: "100KiB" },
      Tables: { accounts: "/in", transfers: "/in/*" },
    };
    expect(await query(AUDIT, directory, inPlace)).toMatchObject({ rows: [[ACCOUNTS, 0, 0, 1]] });
    expect(contents() === before).toBe(true);
  },
);

test("a query starts again if the database changes while it is read in place", async () => {
  const path = bankWith("DELETE");
  await settled(path);
  const slow = `SELECT sum(balance), max(length(replace(printf('%.40000c', padding), ' ', 'ab'))) > 0 FROM accounts`;
  const asking = ask(slow, path);
  const { run } = startWriter(path);
  let [count, answer] = [0, undefined];
  void asking.then((each) => {
    answer = each;
  });
  await ask("SELECT 1", path, { Tables: {} });
  while (!answer) await run(`${transfer(count++)}.shell sleep 0.02`);
  expect(answer).toMatchObject({ rows: [[0, 1]] });
});

test("views, collations, generated columns and large integers keep their meaning", async () => {
  const directory = directoryWith({});
  native(
    join(directory, "app.data"),
    `CREATE TABLE "odd ""name" (k TEXT COLLATE NOCASE PRIMARY KEY, n INTEGER, twice AS (n * 2), b BLOB) WITHOUT ROWID;
     INSERT INTO "odd ""name" (k, n, b) VALUES ('Abé', 4503599627370497, x'00'), ('b', 1, NULL);
     CREATE VIEW small AS SELECT k FROM "odd ""name" WHERE n < 5;`,
  );
  const Tables = { t: { Path: "/in", Table: 'odd "name' }, small: "/in" };
  expect(
    await query("SELECT t.*, small.k FROM t, small WHERE t.k = 'abé'", directory, { Tables }),
  ).toMatchObject({
    rows: [["Abé", 4503599627370497, { Integer: "9007199254740994" }, { Blob: "AA==" }, "b"]],
  });
  expect(await query("SELECT * FROM t", directory)).toMatchObject({
    message: '/in/app.data has no table "t"',
    hint: `Set the table's Table to one of: odd "name, small.`,
  });
});

test("a damaged database is named", async () => {
  const path = bankWith("DELETE");
  writeFileSync(path, readFileSync(path).fill(7, 100_000, 200_000));
  expect((await ask(AUDIT, path)).message).toMatch(/^\/bank.db can't be read: .*malformed/);
});

test("a UTF-16 database is refused by name", async () => {
  const path = join(directoryWith({}), "bank.db");
  native(path, `PRAGMA encoding = 'UTF-16le'; ${BANK}`);
  expect((await ask(AUDIT, path)).message).toMatch(/^\/bank.db is a UTF-16 database/);
});

test("a query reads only the rows that the database's index leads to", async () => {
  const path = bankWith("DELETE");
  writeFileSync(path, readFileSync(path).fill(7, 100_000, 200_000));
  const latest = await ask("SELECT id FROM accounts ORDER BY id DESC LIMIT 2", path);
  expect(latest).toMatchObject({ rows: [[ACCOUNTS], [ACCOUNTS - 1]] });
  const recent = await ask("SELECT count(*) FROM accounts WHERE id > 1000 + 900", path);
  expect(recent).toMatchObject({ rows: [[100]] });
});
