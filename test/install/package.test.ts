import { cpSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, describe, expect, test } from "vitest";
import { available, fromRoot, outputOf, runtimes, scratch } from "../support/environment.ts";
import { INSTALL_MS, npm, run } from "../support/npm.ts";
import { ANY_PORTS, launch } from "../support/processes.ts";

async function projectWith(source) {
  const project = scratch();
  writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }));
  await npm(project, "install", "--omit=optional", source);
  return project;
}

async function prefixWith(source) {
  const prefix = scratch();
  await npm(scratch(), "install", "--global", "--prefix", prefix, source);
  return prefix;
}

/** Runs the example and a ready-made module, which between them need all that a build makes. */
async function firstJob(command, cwd = scratch()) {
  const up = launch([...command, "up", "--example", "--data-dir", scratch(), ...ANY_PORTS], {
    cwd,
  });
  const [, url] = await up.prints(/Its API is at (\S+)\n/);
  await up.prints(/Dunlin stays up/);
  const env = { DUNLIN_API: url };

  writeFileSync(join(cwd, "birds.txt"), "knot\ndunlin\n");
  const grep = ["run", "grep", "--upload", "birds.txt:/in/birds.txt", "--", "dun"];
  expect(await launch([...command, ...grep], { cwd, env }).done).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/dunlin\n$/),
  });
  const { Items } = await (await fetch(`${url}/api/v1/orchestrator/jobs`)).json();
  expect(Items.map(({ State }) => State.StateType)).toEqual(["Completed", "Completed"]);

  // SQL needs SQLite's module, parts that load on first use, and a package that is not bundled.
  const statement = "SELECT count(*) > 0 AS found FROM node_interfaces WHERE name REGEXP '.'";
  expect(
    await launch([...command, "query", statement, "-o", "csv"], { cwd, env }).done,
  ).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/,1\s*$/),
  });

  const page = await (await fetch(url)).text();
  const [, script] = /src="([^"]+\.js)"/.exec(page);
  expect((await fetch(new URL(script, url))).headers.get("content-type")).toMatch(/javascript/);
  return url;
}

const CLIENT = `
import { readFile } from "node:fs/promises";
import { DunlinClient, type JobInput } from "dunlin";

const Params = { EntryModule: "hello.wasm", Parameters: ["fleet"] };
const job: JobInput = { Type: "batch", Tasks: [{ Name: "main", Engine: { Type: "wasm", Params } }] };
// @ts-expect-error
job.Count satisfies boolean;
const hello = await readFile("node_modules/dunlin/wasm-examples/hello/hello.wasm");
const client = new DunlinClient(process.argv[2]);
const { Executions } = await client.run(job, [["hello.wasm", hello]]);
console.log(Executions?.Items.at(-1)?.RunOutput?.Stdout);
`;

// The tutorial installs one globally.
describe("a tarball", { timeout: INSTALL_MS }, () => {
  let tarball: string;
  let paths: string[];
  let project: string;

  beforeAll(async () => {
    const directory = scratch();
    // What `npm test` has built: other tests are running it, so it must not be built again now.
    const flags = ["--json", "--ignore-scripts", "--pack-destination", directory];
    const [{ filename, files }] = JSON.parse(await npm(fromRoot(), "pack", ...flags));
    tarball = join(directory, filename);
    paths = files.map(({ path }) => path);
    project = await projectWith(tarball);
  }, INSTALL_MS);

  test("holds no tests, source maps or other packages of the checkout", () => {
    const junk = /^(test|scripts)\/|\.test\.|\.map$|\.tgz$|.\/node_modules\/|(^|\/)\./;
    expect(paths.filter((path) => junk.test(path))).toEqual([]);
    expect(paths).toEqual(
      expect.arrayContaining(["LICENSE", "modules/tail.wasm", "modules/copy.wasm"]),
    );
  });

  test("runs a job as a dependency, and so does its typed client", async () => {
    const url = await firstJob([join(project, "node_modules/.bin/dunlin")]);

    writeFileSync(join(project, "main.ts"), CLIENT);
    const compilerOptions = {
      module: "nodenext",
      strict: true,
      // So that a declaration that was left out of the package is an error.
      skipLibCheck: false,
      types: ["node"],
      typeRoots: [fromRoot("node_modules/@types")],
    };
    writeFileSync(
      join(project, "tsconfig.json"),
      JSON.stringify({ compilerOptions, files: ["main.ts"] }),
    );
    const node = (...args) => launch([process.execPath, ...args], { cwd: project }).done;
    expect(await node(fromRoot("node_modules/typescript/bin/tsc"))).toMatchObject({
      code: 0,
      stdout: "",
    });
    expect((await node("main.js", url)).stdout).toContain("Hello, fleet!");
  });

  for (const { name, executable } of runtimes().filter(({ name }) => name !== "node")) {
    test.skipIf(!executable)(`runs a job on ${name}`, async () => {
      const flags = name === "deno" ? ["run", "--allow-all"] : [];
      const script = "node_modules/dunlin/dist/bin/dunlin.js";
      const url = await firstJob([executable, ...flags, script], project);
      expect(await (await fetch(`${url}/api/v1/orchestrator/nodes`)).text()).toContain(
        `"Runtime":"${name}"`,
      );
    });
  }
});

const hasGit = available(
  "git, and a checkout of it",
  outputOf("git", "-C", fromRoot(), "ls-files", "package.json"),
);

describe.skipIf(!hasGit)("a git URL", { timeout: INSTALL_MS }, () => {
  let url: string;

  // Of the working tree, so that what is not committed yet is tested too.
  beforeAll(async () => {
    const repository = scratch();
    const listed = await run(fromRoot(), "git", "ls-files", "-coz", "--exclude-standard");
    for (const path of listed.split("\0").filter((path) => path && existsSync(fromRoot(path))))
      cpSync(fromRoot(path), join(repository, path), { recursive: true });
    const settings = ["user.name=test", "user.email=test@example.com", "commit.gpgSign=false"];
    const git = (...args) =>
      run(repository, "git", ...settings.flatMap((each) => ["-c", each]), ...args);
    await git("init", "--quiet");
    await git("add", "--all");
    await git("commit", "--quiet", "--no-verify", "--message", "Add everything");
    url = `git+${pathToFileURL(repository)}`;
  });

  test("runs a job as a dependency", async () => {
    await firstJob([join(await projectWith(url), "node_modules/.bin/dunlin")]);
  });

  test("runs a job when installed globally", async () => {
    await firstJob([join(await prefixWith(url), "bin/dunlin")]);
  });
});
