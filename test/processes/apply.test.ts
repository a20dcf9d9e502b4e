import {
  appendFileSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { keys } from "../../orchestrator/state/layout.ts";
import { clusterOf } from "../support/cluster.ts";
import { available, fromRoot, outputOf, scratch } from "../support/environment.ts";
import { blocksOf } from "../support/manual.ts";
import { ANY_PORTS, CLI, dunlin, launch, serve } from "../support/processes.ts";
import { hollowInterpreter } from "../support/python.ts";
import { tapOn } from "../support/servers.ts";

const SET = "Type: apply-set\nName: shops\n";

/** No node matches the constraint, so a daemon only waits. */
const daemon = (name, more = "", task = "") => `Name: ${name}
Type: daemon
Constraints: [absent]
${more}
Tasks:
  - Name: main
    Engine: { Type: wasm, Params: { EntryModule: "builtin:copy" } }
    ${task}
`;
const script = (name, file, more = "", engine = "javascript") => `Name: ${name}
Type: batch
${more}
Tasks:
  - { Name: main, Engine: { Type: ${engine}, Params: { File: ${file} } } }
`;
const inputs = (...files) =>
  `InputSources: [${files.map((file) => `{ Source: { Type: inline, Params: { File: ${file} } }, Target: /in/${file} }`)}]`;

/** A fleet, and a working directory that has these files under `fleet/`. */
async function checkout(files, nodes = {}, settings = {}) {
  const { api } = await clusterOf(nodes, settings);
  const cwd = scratch();
  const write = (more) => {
    for (const [name, content] of Object.entries(more)) {
      const path = join(cwd, "fleet", name);
      mkdirSync(dirname(path), { recursive: true });
      if (content === null) rmSync(path);
      else writeFileSync(path, content);
    }
  };
  write(files);
  const cli = (words, { env, ...options } = {}) =>
    dunlin(words.split(" "), { cwd, env: { DUNLIN_API: api.url, ...env }, ...options }).done;
  const ok = async (words, options) => {
    const { code, stdout, stderr } = await cli(words, options);
    expect(code, `${words}: ${stdout}${stderr}`).toBe(0);
    return stdout;
  };
  const actions = async (words, options) => {
    const { Items } = JSON.parse(await ok(`${words} -o json`, options));
    return Object.fromEntries(Items.map(({ Name, Action }) => [Name, Action]));
  };
  const jobs = async () =>
    Object.fromEntries(
      (await api.get("jobs")).Items.map(({ Name, Namespace, Version, State }) => [
        Namespace === "default" ? Name : `${Namespace}/${Name}`,
        `${Version}${["Stopped", "Completed"].includes(State.StateType) ? ` ${State.StateType}` : ""}`,
      ]),
    );
  const untilRemoved = (name) =>
    expect.poll(async () => (await api.fetch(`jobs/${name}`)).status).toBe(404);
  return { api, cwd, write, cli, ok, actions, jobs, untilRemoved };
}

test("a folder of jobs, queues and other files is applied once, from any checkout", async () => {
  const { api, cwd, cli, ok, actions, jobs } = await checkout(
    {
      "set.yaml": SET,
      "a/two.yml":
        `\ufeff${daemon("web", "Queue: vision", inputs("app.yaml"))}---\n${daemon("at-{{.site}}")}`.replaceAll(
          "\n",
          "\r\n",
        ),
      "a/app.yaml": "Type: service\nname: {{ node.name }}\n",
      "once.yaml": script("once", "lib/hello.js"),
      "lib/hello.js": 'import word from "./word.json"; console.log(word);',
      "lib/word.json": '"hello"',
      "lib/package.json": '{"type": "module"}',
      "lib/tsconfig.json": '{"compilerOptions": {}, // a comment\n}',
      "lib/node_modules/x/job.yaml": daemon("of-a-package"),
      "cloud.yaml": "Resources:\n  Db:\n    Type: AWS::RDS::DBInstance\n    Engine: !Ref Kind\n",
      ".github/ci.yaml": "Steps: []",
      "z-queues.yaml": "Type: queue\nName: vision\nWeight: 2\nQuota: { Memory: 1GiB, CPU: 0.5 }\n",
      "README.md": "Type: batch",
    },
    { pi: {} },
  );
  symlinkSync("..", join(cwd, "fleet/a/loop"));
  const diff = await cli("diff fleet -V site=oslo");
  expect(diff, diff.stderr).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("4 to create."),
  });
  expect(diff.stdout).toContain('+ Quota.Memory: "1 GiB"');
  expect(diff.stderr).toBe(
    "Ignored, as neither job nor queue: fleet/cloud.yaml, fleet/lib/package.json, fleet/lib/tsconfig.json, fleet/lib/word.json\n",
  );
  expect(await ok("apply fleet --dry-run -V site=oslo")).toBe(diff.stdout);
  expect(await jobs()).toEqual({});
  expect((await api.get("queues")).Items).toHaveLength(1);

  expect(await ok("apply fleet/ fleet/once.yaml -V site=oslo")).toBe(
    [
      "create queue vision (fleet/z-queues.yaml)",
      "create job web (fleet/a/two.yml)",
      "create job at-oslo (fleet/a/two.yml)",
      "create job once (fleet/once.yaml)",
      "4 created.\n",
    ].join("\n"),
  );
  await api.wait("once");
  expect(await api.logs("once")).toBe("hello\n");
  const auditBefore = await api.get("audit");

  const elsewhere = join(scratch(), "another name");
  cpSync(join(cwd, "fleet"), elsewhere, { recursive: true, verbatimSymlinks: true });
  expect(await ok("apply . --prune -V site=oslo", { cwd: elsewhere })).toBe("4 unchanged.\n");
  expect(await ok("diff . --prune -V site=oslo", { cwd: elsewhere })).toBe("4 unchanged.\n");
  expect(await jobs()).toEqual({ web: "1", "at-oslo": "1", once: "1 Completed" });
  expect(await api.get("audit")).toEqual(auditBefore);
  expect(await actions("apply . --prune -V site=rome", { cwd: elsewhere })).toMatchObject({
    "at-oslo": "prune",
    "at-rome": "create",
  });

  // A queue's file gives all of its settings.
  expect(await ok("apply -", { input: "Type: queue\nName: vision" })).toContain("- Weight: 2");
  expect((await api.get("queues/vision")).Queue).toEqual(expect.objectContaining({ Weight: 1 }));
  expect((await api.get("queues/vision")).Queue.Quota).toBeUndefined();
  expect((await cli("job run fleet")).stderr).toContain("`dunlin apply fleet`");
});

test("every problem is named, and nothing changes until there is none", async () => {
  const { api, write, cli, ok, jobs } = await checkout({
    "a.yaml": daemon("good"),
    "broken.yaml": "Name: x\nTasks: [\n",
    "copy.yaml": `# A copy\n${daemon("good")}`,
    "latin1.yaml": Buffer.from(daemon("café"), "latin1"),
    "list.yaml": `- ${daemon("listed").replaceAll("\n", "\n  ")}`,
    "missing.yaml": script("missing", "absent.js"),
    "nameless.yaml": daemon("x").replace("Name: x\n", ""),
    "nested.yaml": `web:\n  ${daemon("nested").replaceAll("\n", "\n  ")}`,
    "queue.yaml": "Type: queue\nName: team\nNamespaces: [red]",
    "queue2.yaml": "Type: queue\nName: other\nWieght: 2",
    "set.yaml": "Type: applyset\nName: shops",
    "typo.yaml": "Name: y\nType: deamon\n",
    "variable.yaml": daemon("{{.site}}"),
  });
  const problems = async () => {
    const { code, stdout } = await cli("apply fleet -o json");
    expect(code).toBe(65);
    expect(await jobs()).toEqual({});
    expect((await api.get("queues")).Items).toHaveLength(1);
    return JSON.parse(stdout).Problems.map(
      ({ File, Line, Message }) => `${File}:${Line} ${Message}`,
    );
  };
  const local = await problems();
  expect(local).toEqual(
    [
      /broken.yaml:\d The YAML is broken/,
      /latin1.yaml:1 .* not UTF-8/,
      /list.yaml:.* is a list/,
      /missing.yaml:5 .*absent.js/,
      /nameless.yaml:1 Name: is missing/,
      /nested.yaml:1 .*web/,
      /queue2.yaml:3 Wieght: is not a known field/,
      /set.yaml:1 Type: "applyset"/,
      /typo.yaml:2 Type: /,
      /variable.yaml:1 The variable site has no value/,
      /copy.yaml:2 The job "good" .* already defined in fleet\/a.yaml:1/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect(await cli("diff fleet")).toMatchObject({
    code: 65,
    stdout: "",
    stderr: expect.stringContaining("Did you mean apply-set?"),
  });

  write(Object.fromEntries(local.map((line) => [/fleet\/([^:]+)/.exec(line)[1], null])));
  write({
    "b.yaml": daemon("b", "Queue: taem"),
    "c.yaml": daemon("c", "", "Env: { KEY: 'secret:absent' }"),
    "d.yaml": daemon("d", "Queue: team"),
  });
  expect(await problems()).toEqual([
    expect.stringMatching(/b.yaml:1 Queue: there is no queue "taem"/),
    expect.stringMatching(/c.yaml:1 .* no secret "absent"/),
    expect.stringMatching(/d.yaml:1 The queue team takes no jobs of the namespace default/),
  ]);

  write({ "b.yaml": null, "c.yaml": null, "d.yaml": null });
  const { Token } = await api.ok("POST", "tokens", { Name: "ci", Role: "submit" });
  const asCi = { env: { DUNLIN_TOKEN: Token } };
  expect(await cli("apply fleet", asCi)).toMatchObject({ code: 77, stdout: "" });
  expect((await cli("diff fleet", asCi)).code).toBe(1);
  expect(await jobs()).toEqual({});
  await ok("apply fleet/queue.yaml");
  expect(await ok("apply fleet", asCi)).toContain("1 created, 1 unchanged.");
});

test("a finished job does not run again until its files change, even once it is removed", async () => {
  const { api, write, cli, ok, actions, jobs, untilRemoved } = await checkout(
    {
      "fails.yaml": script("fails", "fails.js"),
      "fails.js": "process.exit(3)",
      "kept.yaml": script("kept", "a.js"),
      "removed.yaml": script("removed", "a.js", "TTLAfterFinished: 1s").replace(
        "Name: main,",
        `Name: main, ${inputs("large.bin")},`,
      ),
      "large.bin": Buffer.alloc(40 << 20),
      "stopped.yaml": script("stopped", "a.js", "Constraints: [absent]").replace(
        "Name: main,",
        "Name: main, Timeouts: { QueueTimeout: 1h },",
      ),
      "a.js": "console.log(1)",
    },
    { pi: {} },
  );
  await ok("job run fleet/kept.yaml");
  expect(await actions("apply fleet")).toMatchObject({ kept: "unchanged", removed: "create" });
  await ok("job move stopped --priority 3");
  await ok("job stop stopped");
  await ok("job rerun kept");
  await api.reaches("fails", "Failed");
  await untilRemoved("removed");

  for (const words of ["apply fleet", "apply fleet --force", "diff fleet"])
    expect(await ok(words)).toMatch(/job fails .*Failed.*retention has removed.*4 unchanged/s);
  expect(await jobs()).toEqual({ fails: "1", kept: "2 Completed", stopped: "1 Stopped" });

  await cli("job run -", { input: script("kept", "fleet/fails.js") });
  expect(await actions("apply fleet")).toMatchObject({ kept: "skip" });
  write({ "a.js": "console.log(2)" });
  expect(await actions("apply fleet")).toEqual({
    fails: "unchanged",
    kept: "update",
    removed: "create",
    stopped: "update",
  });
});

test("an upgrade of Dunlin changes no job, and an edit after it does", async () => {
  const upgrade = scratch();
  for (const path of ["dist/bin", "modules", "package.json"])
    cpSync(fromRoot(path), join(upgrade, path), { recursive: true });
  symlinkSync(fromRoot("node_modules"), join(upgrade, "node_modules"));
  // The upgrade compiles scripts in another way, and its module has one more custom section.
  for (const name of readdirSync(join(upgrade, "dist/bin")).filter((each) => /\.js$/.test(each))) {
    const path = join(upgrade, "dist/bin", name);
    writeFileSync(
      path,
      readFileSync(path, "utf8").replace(/keepNames: ?(true|!0)/, "keepNames: false"),
    );
  }
  appendFileSync(join(upgrade, "modules/copy.wasm"), Buffer.from([0, 2, 1, 120]));
  const upgraded = join(upgrade, "dist/bin/dunlin.js");

  const code = "class A { x }; console.log(new A())";
  const ends = (text) => `${text}Constraints: [absent]\n`;
  const { write, ok, actions } = await checkout({
    "builtin.yaml": daemon("builtin").replace("daemon", "batch"),
    "code.yaml": ends(script("code", "x").replace("File: x", `Code: "${code}"`)),
    "file.yaml": ends(script("file", "src/main.ts")),
    "src/main.ts": 'import "../lib/a.ts";',
    "lib/a.ts": code,
    "package.json": '{"devDependencies": {"dunlin": "1"}}',
  });
  const args = ["orchestrator", "--data-dir", scratch(), ...ANY_PORTS];
  const before = await serve(args);
  await ok("apply fleet", { env: { DUNLIN_API: before.api.url } });
  await before.kill();
  write({ "package.json": '{"devDependencies": {"dunlin": "2"}}' });

  const after = await serve(args, { script: upgraded });
  const options = { script: upgraded, env: { DUNLIN_API: after.api.url } };
  for (const name of ["builtin", "code", "file"])
    expect(await ok(`job compare fleet/${name}.yaml`, options)).toContain(".Source");
  const unchanged = { builtin: "unchanged", code: "unchanged", file: "unchanged" };
  expect(await actions("apply fleet", options)).toEqual(unchanged);
  // This edit does not reach the compiled script.
  write({ "tsconfig.json": '{"compilerOptions": {"noEmit": true}}' });
  expect(await actions("apply fleet", options)).toEqual(unchanged);
  for (const edit of [
    { "lib/a.ts": `${code}; console.log(2)` },
    { "tsconfig.json": '{"compilerOptions": {"useDefineForClassFields": false}}' },
  ]) {
    write(edit);
    expect(await actions("apply fleet", options)).toEqual({ ...unchanged, file: "update" });
  }
});

test("at the limit of applied names, a new one is refused until another is pruned", async () => {
  const first = await clusterOf({});
  await first.close();
  const store = await openLevelStore(join(first.directory, "store"));
  await store.commit([{ key: keys.appliedJobCount, value: 99_998 }], { sync: true });
  await store.close();
  const files = { "set.yaml": SET, "a.yaml": daemon("a"), "b.yaml": daemon("b") };
  const { write, cli, ok, jobs } = await checkout(files, {}, { directory: first.directory });
  await ok("apply fleet");
  write({ "a.yaml": daemon("a", "Priority: 1"), "c.yaml": daemon("c") });
  expect(await cli("apply fleet")).toMatchObject({
    code: 65,
    stderr: expect.stringMatching(/c.yaml.*100000 job names/),
  });
  write({ "b.yaml": null, "c.yaml": null });
  await ok("apply fleet --prune");
  write({ "c.yaml": daemon("c") });
  await ok("apply fleet");
  expect(await jobs()).toEqual({ a: "2", b: "1 Stopped", c: "1" });
});

test("a stop and a revert stand until the files change, and an edit from elsewhere does not", async () => {
  const files = (priority) => ({
    "edited.yaml": daemon("edited", `Priority: ${priority}`),
    "removed.yaml": daemon("removed", `Priority: ${priority}\nTTLAfterFinished: 1s`),
    "reverted.yaml": daemon("reverted", `Priority: ${priority}`),
    "stopped.yaml": daemon("stopped", `Priority: ${priority}`),
  });
  const { write, cli, ok, actions, jobs, untilRemoved } = await checkout(files(1));
  await ok("apply fleet");
  write(files(2));
  await ok("apply fleet");
  await ok("job run - -d", { input: daemon("edited", "Priority: 7") });
  for (const words of ["stop removed", "revert reverted", "rerun reverted -d", "stop stopped"])
    await ok(`job ${words}`);
  await untilRemoved("removed");

  const applied = await cli("apply fleet");
  expect(applied.code).toBe(0);
  expect(applied.stdout).toMatch(/update job edited .*Version 3 was submitted from elsewhere/);
  expect(applied.stdout).toMatch(/skip job reverted .*Reverted from version 2 to version 1/);
  expect(applied.stderr).toContain("still differs from the files in removed, reverted, stopped");
  expect(await jobs()).toEqual({ edited: "4", reverted: "4", stopped: "2 Stopped" });
  expect((await cli("diff fleet")).code).toBe(1);

  write({ "reverted.yaml": files(1)["reverted.yaml"] });
  expect(await actions("apply fleet --force")).toEqual({
    edited: "unchanged",
    removed: "create",
    reverted: "unchanged",
    stopped: "update",
  });
  await ok("diff fleet");
});

test("--prune stops only the set's own jobs, and never all of them", async () => {
  const { api, cwd, write, cli, ok, actions, jobs } = await checkout({
    "a.yaml": daemon("a"),
    "sub/b.yaml": daemon("b"),
    "c.yaml": daemon("c"),
  });
  const refuses = async (words, code, message, options) => {
    const before = await jobs();
    expect(await cli(words, options)).toMatchObject({
      code,
      stderr: expect.stringContaining(message),
    });
    expect(await jobs()).toEqual(before);
  };
  await refuses("apply fleet --prune", 65, "needs an apply set");
  await ok("apply fleet");
  write({ "set.yaml": SET });
  expect(await ok("apply fleet")).toBe("3 unchanged.\n");
  await ok("apply fleet --namespace staging");
  await ok("job run - -d", { input: daemon("by-hand") });
  const other = (...names) => ({
    input: ["Type: apply-set\nName: other\n", ...names.map((name) => daemon(name))].join("---\n"),
  });
  await ok("apply - --prune", other("theirs"));

  mkdirSync(join(cwd, "empty"));
  await refuses("apply empty --prune", 66, "has no job");
  await refuses("apply fleet empty --prune", 66, "has no job");
  await refuses("apply flete --prune", 66, "no such file");
  await refuses("apply fleet/sub --prune", 65, "needs an apply set");
  await refuses("apply fleet/set.yaml --prune", 65, "every job of the apply set shops");
  await refuses("apply - --prune", 65, "every job", { input: `${SET}---\n${daemon("new")}` });
  await refuses("apply -", 65, "belongs to the apply set default/shops", other("a"));
  write({ "c.yaml": daemon("c").replace("Tasks:", "Tasks") });
  await refuses("apply fleet --prune", 65, "fleet/c.yaml");
  const prune = { Namespace: "default", Name: "theirs" };
  expect((await api.call("POST", "apply-sets/shops/prune", prune)).status).toBe(404);

  // One file of the set may be applied alone, and stays in the set.
  write({ "c.yaml": daemon("c", "Priority: 1") });
  await ok("apply fleet/c.yaml");
  write({ "c.yaml": null });
  await refuses("apply fleet", 0, "which --prune would stop: c.");
  await refuses("apply fleet --prune --dry-run", 0, "");
  await refuses("diff fleet --prune", 1, "");
  expect(await ok("apply fleet --prune")).toMatch(/^prune job c: .*\n1 stopped, 2 unchanged/);
  expect(await jobs()).toEqual({
    ...{ a: "1", b: "1", c: "2 Stopped", "by-hand": "1", theirs: "1" },
    ...{ "staging/a": "1", "staging/b": "1", "staging/c": "1" },
  });
  expect((await api.state("c")).Message).toContain("no longer in the apply set shops");

  await ok("apply - --adopt", other("theirs", "b"));
  write({ "sub/b.yaml": null, "c.yaml": daemon("c", "Priority: 1") });
  expect(await actions("apply fleet --prune")).toEqual({ a: "unchanged", c: "update" });
});

test("--prune leaves a job that took the name of a one-off job, and stops an edited daemon", async () => {
  const { api, write, ok, actions, jobs } = await checkout(
    {
      "set.yaml": SET,
      "kept.yaml": daemon("kept"),
      "edited.yaml": daemon("edited"),
      "once.yaml": script("once", "a.js"),
      "a.js": "console.log(1)",
    },
    { pi: {} },
  );
  await ok("apply fleet");
  await api.wait("once");
  await api.submit(daemon("once"));
  await api.submit(daemon("edited", "Priority: 7"));
  write({ "once.yaml": null, "edited.yaml": null });
  expect(await actions("apply fleet --prune")).toMatchObject({ once: "forget", edited: "prune" });
  expect(await jobs()).toEqual({ kept: "1", once: "2", edited: "2 Stopped" });
});

test("a token for one namespace can't use the apply set of another", async () => {
  const { api, cli, ok, jobs } = await checkout({ "set.yaml": SET, "a.yaml": daemon("a") });
  await ok("apply fleet");
  const { Token } = await api.ok("POST", "tokens", {
    Name: "red",
    Role: "submit",
    Namespaces: ["red"],
  });
  const job = daemon("b", "Namespace: red");
  const asRed = { env: { DUNLIN_TOKEN: Token }, input: `${SET}---\n${job}` };
  expect(await cli("apply -", asRed)).toMatchObject({
    code: 77,
    stderr: expect.stringContaining("--namespace or ?namespace= as one of: red"),
  });
  const headers = { Authorization: `Bearer ${Token}` };
  const joining = { method: "POST", headers, body: job };
  expect((await api.fetch("jobs/apply?apply_set=shops", joining)).status).toBe(403);
  await ok("apply - --namespace red", asRed);
  expect(await ok("apply fleet --prune")).toBe("1 unchanged.\n");
  expect(await jobs()).toEqual({ a: "1", "red/b": "1" });
});

test("an apply survives a lost reply, and stops at a job that changed after the check", async () => {
  const { api, write, cli, ok, jobs } = await checkout({
    "set.yaml": SET,
    "a.yaml": daemon("a"),
    "b.yaml": daemon("b"),
  });
  await ok("apply fleet");
  const tap = await tapOn(api.url);
  const viaTap = { env: { DUNLIN_API: tap.url } };
  const isChange = ({ url }) => url.includes("jobs/apply") && !url.includes("dry_run");
  write({ "a.yaml": daemon("a", "Priority: 1") });
  tap.relay = (request, _, response) => {
    if (!isChange(request)) return false;
    tap.relay = undefined;
    return response.destroy();
  };
  expect(await ok("apply fleet", viaTap)).toContain("1 updated, 1 unchanged.");
  expect(tap.seen.filter(isChange)).toHaveLength(2);
  expect(await jobs()).toEqual({ a: "2", b: "1" });

  write({ "a.yaml": daemon("a", "Priority: 2"), "b.yaml": null });
  tap.relay = (request, reply, response) =>
    request.url.includes("dry_run") &&
    api.submit(daemon("a", "Priority: 7")).then(() => reply.pipe(response));
  const { code, stdout, stderr } = await cli("apply fleet --prune -o json", viaTap);
  expect(code).toBe(1);
  expect(stderr).toMatch(/^prune job b: .*Stopped at the job a, after 0 changes: .* is 3, not 2/s);
  expect(JSON.parse(stdout).Items.map(({ Applied }) => Applied)).toEqual([false, false]);
  expect(await jobs()).toEqual({ a: "3", b: "1" });
  expect(await ok("apply fleet --prune")).toContain("1 updated, 1 stopped.");
});

test.runIf(available("jq", outputOf("jq", "--version")))(
  "the guide's script for CI fails when a rollout is reverted, and does not repeat it",
  async () => {
    const service = (code) => ({
      "app.yaml": script("app", "app.js", "Update: { HealthyAfter: 3s, MonitorFor: 1s }").replace(
        "batch",
        "daemon",
      ),
      "app.js": code,
    });
    const files = { "set.yaml": SET, ...service("setInterval(() => {}, 1000)") };
    const { api, cwd, write, jobs } = await checkout(files, { pi: {} });
    const { text } = blocksOf("docs/guides/fleet-as-code.md").find(({ text }) =>
      text.includes("jq"),
    );
    const bin = scratch();
    writeFileSync(join(bin, "dunlin"), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"`, {
      mode: 0o755,
    });
    const env = { DUNLIN_API: api.url, PATH: `${bin}:${process.env.PATH}` };
    const runCi = async () => (await launch(["sh", "-c", text], { cwd, env }).done).code;
    expect(await runCi()).toBe(0);
    await api.reaches("app", "Running");
    write(service("process.exit(1)"));
    expect(await runCi()).not.toBe(0);
    expect(await runCi()).toBe(0);
    expect(await jobs()).toEqual({ app: "3" });
  },
);

test("the files engine's files are compared as text, and a large one by its digest", async () => {
  const { write, cli, ok } = await checkout({
    "config.yaml": `Name: config
Type: daemon
Constraints: [absent]
Tasks:
  - Name: config
    Engine:
      Type: files
      Params:
        Files:
          - { File: app.yaml, To: /etc/app/app.yaml, Template: true }
          - { File: model.bin, To: /etc/app/model.bin }
`,
    "app.yaml": "node: {{ node.name }}\nlevel: 1\n",
    "model.bin": Buffer.alloc(5 << 20, "a"),
  });
  await ok("apply fleet");
  expect(await ok("diff fleet")).toBe("1 unchanged.\n");
  write({
    "app.yaml": "node: {{ node.name }}\nlevel: 2\n",
    "model.bin": Buffer.alloc(6 << 20, "a"),
  });
  const { stdout, stderr } = await cli("diff fleet");
  expect(stdout).toMatch(
    /app.yaml\)\n.*\n +node: \{\{ node.name \}\}\n +-level: 1\n +\+level: 2\n/,
  );
  expect(stdout).toMatch(/- .*model.bin\): 5 MiB, sha256:.*\n.*\+ .*model.bin\): 6 MiB, sha256:/);
  expect(stderr).toBe("");
});

test("a job can't read the results of one that the same apply starts", async () => {
  const reader = script("reader", "a.js").replace(
    "Name: main,",
    "Name: main, InputSources: [{ Source: { Type: job, Params: { Job: maker } }, Target: /in }],",
  );
  const files = { "maker.yaml": script("maker", "a.js"), "a.js": "console.log(1)" };
  const { api, write, cli, ok } = await checkout(files, { pi: {} });
  await ok("apply fleet");
  await api.wait("maker");
  write({ "reader.yaml": reader });
  await ok("apply fleet");
  await ok("job rerun maker");
  expect(await ok("apply fleet")).toBe("2 unchanged.\n");
  write({ "a.js": "console.log(2)" });
  expect(await cli("apply fleet")).toMatchObject({
    code: 65,
    stderr: expect.stringContaining('reads the results of "maker", which this apply starts'),
  });
});

test("each command shows the same diff: text as text, other files by digest, and no secret", async () => {
  const lines = Array.from({ length: 400 }, (_, index) => `setting${index} = ${index}\n`).join("");
  const files = (version, names) => ({
    "web.yaml": daemon(
      "web",
      "",
      `${inputs(...names)}\n    Env: { DB_PASSWORD: "{{.pw}}", TOKEN: "secret:stored", LEVEL: ${version} }`,
    ),
    "app.conf": `port = ${version}\n${lines}password = hunter${version}\nlicence stored-value-${version % 1}\n`,
    "model.bin": Buffer.alloc(3000 + version),
    "new.txt": "\tnew\x1b[2J\n",
  });
  const { api, write, cli, ok } = await checkout(files(1, ["app.conf", "model.bin"]));
  await ok("secret set stored", { input: "stored-value-0" });
  const created = await ok("apply fleet --dry-run -o json -V pw=hunter8");
  await ok("apply fleet -V pw=hunter8");
  write(files(2, ["new.txt", "app.conf", "model.bin"]));

  const compared = await ok("job compare fleet/web.yaml -V pw=hunter9");
  expect(compared.replace(/sha256:\w{64}/g, "DIGEST").split("\n")).toEqual([
    '- Tasks[0].Env.DB_PASSWORD: "***"',
    '+ Tasks[0].Env.DB_PASSWORD: "***"',
    '- Tasks[0].Env.LEVEL: "1"',
    '+ Tasks[0].Env.LEVEL: "2"',
    "~ Tasks[0].InputSources[0].Source (/in/new.txt)",
    ...["@@ -0,0 +1,1 @@", "+\tnew\\x1b[2J"],
    '+ Tasks[0].InputSources[0].Target: "/in/new.txt"',
    "~ Tasks[0].InputSources[1].Source (/in/app.conf)",
    ...["@@ -1,4 +1,4 @@", "-port = 1", "+port = 2"],
    ...[0, 1, 2].map((index) => ` setting${index} = ${index}`),
    "@@ -399,5 +399,5 @@",
    ...[397, 398, 399].map((index) => ` setting${index} = ${index}`),
    ...["-password = ***", "+password = ***", " licence ***"],
    "- Tasks[0].InputSources[2].Source (/in/model.bin): 2.9 KiB, DIGEST",
    "+ Tasks[0].InputSources[2].Source (/in/model.bin): 2.9 KiB, DIGEST",
    "",
  ]);
  const indented = compared.replace(/^(?=.)/gm, "    ");
  expect((await cli("diff fleet -V pw=hunter9")).stdout).toContain(indented);
  expect(await ok("apply fleet -V pw=hunter9")).toContain(indented);
  expect(await ok("job diff web")).toBe(`--- version 1\n+++ version 2\n${compared}`);
  expect(created).toContain("secret:stored");
  expect(created + (await ok("job diff web -o json"))).not.toMatch(/hunter|stored-value|base64/);

  // A reader has no other way to a stored file, so the diff gives none.
  const { Token } = await api.ok("POST", "tokens", { Name: "viewer", Role: "read" });
  const asReader = await ok("job diff web", { env: { DUNLIN_TOKEN: Token } });
  expect(asReader).toMatch(/app.conf\): [\d.]+ KiB, sha256:/);
  expect(asReader).not.toContain("port =");
});

test("a script's change shows as code, and a new interpreter runs no job again", async () => {
  const waits = (text) => text.replace("Type: batch", "Type: daemon\nConstraints: [absent]");
  const { api, write, cli, ok } = await checkout({
    "js.yaml": waits(script("js", "main.ts")),
    "main.ts": "const limit: number = 10;\nconsole.log(limit);\n",
    "py.yaml": script("py", "main.py", "", "python"),
    "main.py": "import rules\n",
    "rules.py": "LIMIT = 10\n",
  });
  const addInterpreter = (mark) =>
    api.fetch("interpreters/python", { method: "PUT", body: hollowInterpreter(mark) });
  expect((await cli("diff fleet")).stderr).toContain("no python interpreter");
  await addInterpreter("old");
  await ok("apply fleet");
  await addInterpreter("new");
  expect(await ok("apply fleet")).toContain("2 unchanged.");

  write({
    "main.ts": "const limit: number = 20;\nconsole.log(limit);\n",
    "rules.py": "LIMIT = 20\n",
  });
  const { stdout } = await cli("diff fleet");
  expect(stdout).toMatch(/\(main.ts\)\n.*-\w+ limit = 10;\n +\+\w+ limit = 20;/s);
  expect(stdout).toMatch(/\(rules.py\)\n.*\n +-LIMIT = 10\n +\+LIMIT = 20/);
  expect(stdout).not.toContain("base64");
});
