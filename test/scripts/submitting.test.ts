import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { failureOf, form, runOf, stdoutOf } from "../support/api.ts";
import { useCluster } from "../support/cluster.ts";
import { fromRoot, runtimes, scratch } from "../support/environment.ts";
import { dunlin, up } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";

function project(files) {
  const directory = scratch();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

const PROJECT = {
  "main.ts": `import { twice } from "./lib/twice.ts";\nimport greet from "greet";\n
    interface Unused {}
    console.log(greet(twice(Number(process.argv[2]))));`,
  "lib/twice.ts": `export function twice(n: number): number {\n  if (n < 0) throw new RangeError("negative");\n  return 2 * n;\n}`,
  "node_modules/greet/index.js": `module.exports = (n) => "got " + n;
    if (require.main === module) console.log("a package's own command");`,
  "job.yaml":
    "Type: batch\nTasks: [{Name: main, Engine: {Type: javascript, Params: {File: main.ts, Parameters: [4]}}}]",
};

const codeJob = (Params, task) => ({
  Type: "batch",
  Tasks: [{ Name: "main", Engine: { Type: "javascript", Params }, ...task }],
});

for (const runtime of runtimes()) {
  test.skipIf(!runtime.executable)(
    `on ${runtime.name}, the command bundles a project, and curl sends one file`,
    async () => {
      const { cli, api } = await up([], { runtime });
      const cwd = project(PROJECT);
      expect(await cli(["run", "main.ts", "--", "21"], { cwd })).toMatchObject({
        code: 0,
        stdout: "got 42\n",
      });
      const failed = await cli(["run", "main.ts", "--", "-1"], { cwd });
      expect(failed.code).toBe(1);
      expect(failed.stderr).toMatch(
        /RangeError: negative\n +at twice \(lib\/twice\.ts:2:\d+\)\n +at main\.ts:5:/,
      );
      expect((await cli(["job", "run", join(cwd, "job.yaml")])).stdout).toContain("got 8\n");

      const body = form([
        ["module", "const n: number = 2; console.log(n * +process.argv[2])", "a.ts"],
        ["arg", "3"],
      ]);
      expect(await (await fetch(`${api.url}/api/v1/run`, { method: "POST", body })).text()).toBe(
        "6\n",
      );
    },
  );
}

describe("a script", () => {
  const cluster = useCluster({
    name: "pi",
    allowedPaths: ["/"],
    network: "http",
    allowedAddresses: ["127.0.0.0/8"],
  });
  const curl = async (source, name = "a.js") => {
    const body = form([["module", source, name]]);
    const response = await fetch(`${cluster.api.url}/api/v1/run`, { method: "POST", body });
    return `${response.status} ${await response.text()}`;
  };
  const cli = (args, cwd = fromRoot("wasm-examples/scripts")) =>
    dunlin(args, { env: { DUNLIN_API: cluster.api.url }, cwd }).done;

  test("with a mistake is refused at submission, with its file and line", async () => {
    const before = (await cluster.api.get("jobs")).Items.length;
    expect(await curl("let a: number;\n\nlet b = (;", "b.ts")).toMatch(
      /^400 .*b\.ts:3:10: Unexpected/,
    );
    expect(await curl("// note\n\nimport net from 'node:net'; net()")).toMatch(
      /^400 .*a\.js:3: A script can't import \W+node:net.*node:fs, node:fs\/promises/s,
    );
    expect(await curl("require('./other.js')")).toMatch(/^400 .*can't import \W+\.\/other\.js/);
    expect(await curl(Buffer.from([0x2f, 0x2f, 0xe9]))).toMatch(/^400 .*a\.js is not UTF-8/);
    expect(await curl(`//${"x".repeat(9 << 20)}`)).toMatch(/^413 .*a script may have 8 MiB/);
    const cwd = project({ "a.js": "import './b.js'", "b.js": "\nimport 'left-pad'" });
    expect((await cli(["run", "a.js"], cwd)).stderr).toContain(
      `b.js:2:8: A script can't import "left-pad"`,
    );
    expect((await cluster.api.get("jobs")).Items).toHaveLength(before);
  });

  test("finds its imports beside a link's target, and names a file that is missing", async () => {
    const cwd = project({
      "real/a.js": "import './b.js'",
      "real/b.js": "console.log('b')",
      "c.js": "\nimport './b.js'",
    });
    symlinkSync("real/a.js", join(cwd, "link.js"));
    expect((await cli(["run", "link.js"], cwd)).stdout).toBe("b\n");
    expect((await cli(["run", "c.js"], cwd)).stderr).toContain(`c.js:2: There is no file "./b.js"`);
  });

  test("has its file's own name in a stack trace", async () => {
    expect(await curl("null.x", "målt i dag.js")).toContain("at målt i dag.js:1:");
  });

  test("that fails has its stderr on a line of its own in the reply", async () => {
    const source = "process.stdout.write('out'); process.stderr.write('err'); process.exit(3)";
    expect(await curl(source)).toMatch(/^422 out\nerr\nFailed/);
  });

  test("can't make the orchestrator read its own files", async () => {
    const directory = project({
      "secret.js": "export default 'secret'",
      "a.map": JSON.stringify({
        version: 3,
        sources: ["secret-name.js"],
        names: [],
        mappings: "AAAA",
      }),
    });
    expect(await curl(`import s from "${directory}/secret.js"; console.log(s)`)).toMatch(/^400 /);
    const mapped = await curl(
      `throw new Error("x")\n//# sourceMappingURL=file://${directory}/a.map`,
    );
    expect(mapped).toMatch(/at a\.js:1:/);
  });

  test("runs as people save it: with a mark, CRLF, UTF-16, a #! line or CommonJS", async () => {
    const source =
      "#!/usr/bin/env node\r\nconst { join } = require('path');\r\nif (require.main === module) console.log(join('é', `a\r\nb`));\r\n";
    for (const bytes of [source, `\ufeff${source}`, Buffer.from(`\ufeff${source}`, "utf16le")])
      expect(await curl(bytes)).toBe("200 é/a\nb\n");
  });

  test("may be a job's Code, and the stored job can be edited and submitted again", async () => {
    const first = await cluster.api.run(codeJob({ Code: "console.log(<number>1)" }));
    expect(stdoutOf(first)).toBe("1\n");
    const { Params } = first.Job.Tasks[0].Engine;
    expect(stdoutOf(await cluster.api.run(codeJob({ ...Params, Code: "console.log(2)" })))).toBe(
      "2\n",
    );
    expect(stdoutOf(await cluster.api.run(codeJob({ File: Params.File })))).toBe("1\n");
    for (const wrong of [{}, { Code: "1", File: "a.js" }])
      expect((await cluster.api.call("POST", "jobs", codeJob(wrong))).body.Message).toContain(
        "exactly one of File and Code",
      );
  });

  test("that is also an input arrives there unchanged", async () => {
    const source = "process.stdout.write(require('fs').readFileSync(0)) // itself\n";
    const job = JSON.stringify(codeJob({ File: "a.js" }, { Stdin: { File: "a.js" } }));
    const cwd = project({ "a.js": source, "job.json": job });
    expect((await cli(["job", "run", "job.json"], cwd)).stdout).toContain(source);
  });

  test("may lie on the node", async () => {
    const SourcePath = project({
      "a.js": "import { sep } from 'node:path'; console.log(sep); null.x",
    });
    const InputSources = [{ Source: { Type: "local", Params: { SourcePath } }, Target: "/in" }];
    const reply = await cluster.api.run(codeJob({ File: "/in/a.js" }, { InputSources }));
    expect(runOf(reply).RunOutput).toMatchObject({
      Stdout: "/\n",
      stderr: expect.stringMatching(/at \/in\/a.js:1:/),
    });
    const missing = await cluster.api.run(codeJob({ File: "/in/b.js" }, { InputSources }));
    expect(failureOf(missing).Message).toContain("File /in/b.js does not exist");
  });

  test("gets its secrets, which stay out of its log", async () => {
    await cluster.api.fetch("secrets/token", { method: "PUT", body: "hunter2-hunter2" });
    const Code = "console.log(process.env.TOKEN.length, process.env.TOKEN)";
    const stdout = stdoutOf(
      await cluster.api.run(codeJob({ Code }, { Env: { TOKEN: "secret:token" } })),
    );
    expect(stdout).toMatch(/^15 /);
    expect(stdout).not.toContain("hunter2");
  });

  test("among the recipes does what it says", async () => {
    const readings = fromRoot("wasm-examples/summarise/readings.csv");
    const rows = readFileSync(readings, "utf8").match(/,pump-bar,/g).length;
    expect((await cli(["run", "summary.js", "-u", readings])).stdout).toContain(
      `pump-bar: ${rows} readings, min `,
    );

    const logs = project({
      "a.log": "1 ERROR disk 7 full\n2 ok\n3 warn: hot\n",
      "a.log.1": "0 ERROR disk 12 full\n",
    });
    expect((await cli(["run", "log-summary.js", "-i", `${logs}:/in`])).stdout).toBe(
      "2 × ERROR disk N full\n1 × warn: hot\n",
    );

    const server = await webServer((request, response) => request.pipe(response));
    const called = await cli([
      "run",
      "call-api.ts",
      "--domain",
      new URL(server.url).host,
      "--",
      server.url,
    ]);
    expect(called.stdout).toMatch(/^200 {"node":"pi","time":"20/);

    const disk = (limit) => cli(["run", "check-disk.js", "-i", `${logs}:/in`, "--", limit]);
    expect(await disk("100")).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^\d+% used, [\d.]+ GiB free\n$/),
    });
    expect((await disk("-1")).code).toBe(1);
  });
});
