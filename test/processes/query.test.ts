import { existsSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { available, outputOf, scratch } from "../support/environment.ts";
import { blocksOf } from "../support/manual.ts";
import { ANY_PORTS, CLI, dunlin, launch, serve, up } from "../support/processes.ts";
import { spoolOf } from "../support/spool.ts";
import { dunlinOnTerminal, hasTerminal } from "../support/terminal.ts";

/** Agents on one machine share its paths, but this one leads each to its own directory. */
const OWN = "/proc/self/cwd";
const canCompare = available(
  "sqlite3 and /proc",
  outputOf("sqlite3", "-version") && existsSync(OWN),
);
const QUANTILE_ERROR_MAX = 0.011;

/** Readings of two days. None is within an hour of the cut between the days. */
function readingsOf(site, count, seed) {
  const draws = fc.sample(fc.integer({ min: -500, max: 3000 }), {
    seed,
    numRuns: count,
    unbiased: true,
  });
  return draws.map((draw, at) => {
    const hoursAgo = (at % 23) + (at % 3 === 0 ? 25 : 0);
    const time = new Date(Date.now() - hoursAgo * 3_600_000).toISOString();
    return { site, time, celsius: (draw + 300 * seed) / 100 };
  });
}

const csvOf = (rows, columns) =>
  [columns, ...rows.map((row) => columns.map((name) => row[name])), []].join("\n");

async function joinAgent(hub, name, cwd, ...more) {
  const flags = ["--data-dir", scratch(), "--name", name, "--allow-path", cwd, ...more];
  await dunlin(["agent", "--join", await hub.joinToken(), ...flags], { cwd }).prints(
    /is connected/,
  );
}

test.runIf(canCompare)("a column has one type on all nodes", async () => {
  const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
  const files = {
    a: "ID,Value,n,state\n7,21,NA,ERR\n130,3,NA,ERR\n",
    b: "id,value,n,state\n007,20.5,4,1\n",
  };
  for (const [name, content] of Object.entries(files))
    await joinAgent(hub, name, spoolOf({ "t.csv": content }));
  const ask = async (Query, Merge, Types) => {
    const Tables = { t: { Path: `${OWN}/t.csv`, Types } };
    return hub.api.ok("POST", "/api/v1/query", { Query, Merge, Tables });
  };

  expect(await ask("SELECT id, value / 2, n, id = '007' FROM t")).toMatchObject({
    Rows: [
      ["a", "7", 10.5, null, 0],
      ["a", "130", 1.5, null, 0],
      ["b", "007", 10.25, 4, 1],
    ],
    Missing: [],
  });
  const sums = "SELECT sum(value) AS total, count(*) AS n FROM t WHERE value > 20";
  const halves = await ask(sums, "SELECT total / (2 * n) FROM results", { VALUE: "number" });
  expect(halves.Rows).toEqual([[10.5], [10.25]]);

  const mean = "SELECT avg(state) FROM t";
  expect(await ask(mean)).toMatchObject({
    Rows: [["b", 1]],
    Missing: [{ Node: "a", Reason: expect.stringMatching(/"ERR" in .*t\.csv, line 2.*Types/) }],
  });
  expect(await ask(mean, undefined, { state: "number" })).toMatchObject({
    Rows: [
      ["a", null],
      ["b", 1],
    ],
    Unreadable: { Count: 2 },
  });
});

test.runIf(canCompare)(
  "the guide's query gives what sqlite3 gives for all data together",
  async () => {
    const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
    const fleet = [
      { rows: readingsOf("oslo", 3000, 1), columns: ["time", "celsius"] },
      { rows: readingsOf("oslo", 200, 2), columns: ["celsius", "time"] },
      { rows: readingsOf("bergen", 900, 3), columns: ["time", "celsius", "site"] },
    ];
    for (const [index, { rows, columns }] of fleet.entries()) {
      const files = { "1.csv": rows.slice(0, 100), "2.csv": rows.slice(100) };
      const cwd = spoolOf(
        Object.fromEntries(
          Object.entries(files).map(([name, part]) => [name, csvOf(part, columns)]),
        ),
      );
      await joinAgent(hub, `pi-${index}`, cwd, "--label", `site=${rows[0].site}`);
    }

    const command = blocksOf("docs/guides/queries.md")[0]
      .text.trim()
      .replace(/^dunlin/, `"${process.execPath}" "${CLI}"`)
      .replace("/var/lib/sensors", OWN);
    const env = { DUNLIN_API: hub.api.url };
    const { code, stdout, stderr } = await launch(["sh", "-c", `${command} -o csv`], { env }).done;
    expect([code, stderr]).toEqual([0, ""]);

    const together = fleet.flatMap(({ rows }) => rows);
    const all = spoolOf({ "all.csv": csvOf(together, ["site", "time", "celsius"]) });
    const expected = JSON.parse(
      outputOf(
        ...["sqlite3", "-json", ":memory:", "CREATE TABLE r(site, time, celsius REAL)"],
        `.import --csv --skip 1 ${join(all, "all.csv")} r`,
        `SELECT site, round(avg(celsius), 2) AS mean,
         max(celsius) FILTER (WHERE place <= 0.95) AS below, min(celsius) FILTER (WHERE place >= 0.95) AS above
       FROM (SELECT *, percent_rank() OVER (PARTITION BY site ORDER BY celsius) AS place
             FROM r WHERE time >= strftime('%Y-%m-%dT%H:%M:%S', 'now', '-1 day'))
       GROUP BY site`,
      ),
    );
    const answer = parse(stdout, { columns: true, cast: true });
    expect(answer).toMatchObject(expected.map(({ site, mean }) => ({ site, mean })));
    expect(answer).toHaveLength(2);
    for (const [index, { below, above }] of expected.entries()) {
      expect(answer[index].p95).toBeGreaterThan(below * (1 - QUANTILE_ERROR_MAX) - 0.05);
      expect(answer[index].p95).toBeLessThan(above * (1 + QUANTILE_ERROR_MAX) + 0.05);
    }

    // The first two nodes have the same columns in different orders, and the third has one more.
    const star = ["query", "SELECT * FROM t LIMIT 1", "-t", `t=${OWN}/1.csv`, "-o", "csv"];
    const firstOf = (index) =>
      `pi-${index},${fleet[index].rows[0].time},${fleet[index].rows[0].celsius}`;
    const partial = {
      stdout: `node,time,celsius\n${firstOf(0)}\n${firstOf(1)}\n`,
      stderr: expect.stringMatching(/lacks 1 of 3 nodes:\n {2}pi-2: has the columns .*"site"/),
    };
    expect(await hub.cli(star)).toEqual({ ...partial, code: 1 });
    expect(await hub.cli([...star, "--allow-partial"])).toEqual({ ...partial, code: 0 });
  },
);

test("the command takes a table's options, and prints cells as text", async () => {
  const data = spoolOf({ "m.txt": "12;1,500\n13;2;3\n" });
  const { cli, api } = await up(["--name", "pi", "--allow-path", data]);
  const options = [
    "Format=csv",
    "Delimiter=;",
    "Decimal=,",
    "Header=0",
    "Columns=id,kwh",
    "Types.id=text",
  ];
  const tables = [`m=${data}/m.txt`, ...options.map((option) => `m.${option}`)];
  const args = [
    "query",
    "SELECT id || typeof(id) AS id, kwh FROM m",
    ...tables.flatMap((each) => ["-t", each]),
  ];
  expect(await cli(args)).toEqual({
    code: 0,
    stdout: "node  id      kwh\npi    12text  1.5\n",
    stderr: expect.stringMatching(/lacks 1 row that could not be read:\n {2}pi: .*m\.txt:2: /),
  });

  const odd = ["query", "SELECT char(27) || '[2J' AS a, '=1+1' AS '@b', -9007199254740993 AS c"];
  expect((await cli(odd)).stdout).toContain("\\x1b[2J  =1+1  -9007199254740993\n");
  const csv = [...odd, "-o", "csv"];
  expect((await cli(csv)).stdout).toBe("node,a,'@b,c\npi,\x1b[2J,'=1+1,-9007199254740993\n");
  if (hasTerminal) expect((await dunlinOnTerminal(api, csv).done).stdout).toContain("pi,\\x1b[2J,");

  expect(await cli(["query", "SELEC 1"])).toMatchObject({ code: 65, stdout: "" });
  const nowhere = ["query", "SELECT * FROM t", "-t", `t=${data}/no.csv`, "--allow-partial"];
  expect(await cli(nowhere)).toMatchObject({ code: 1, stdout: "" });
});
