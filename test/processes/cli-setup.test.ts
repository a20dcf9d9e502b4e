import { statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clusterOf } from "../support/cluster.ts";
import { available, outputOf, scratch } from "../support/environment.ts";
import { HELLO, wasmJob } from "../support/guests.ts";
import { CLI, dunlin, launch } from "../support/processes.ts";
import { tapOn } from "../support/servers.ts";

/** Someone with a home of their own, and `dunlin` on their PATH. */
function user() {
  const [home, bin] = [scratch(), scratch()];
  symlinkSync(CLI, join(bin, "dunlin"));
  const env = { HOME: home, XDG_CONFIG_HOME: home, PATH: `${bin}:${process.env.PATH}` };
  const run = (words, options = {}) =>
    dunlin(words.split(" "), { ...options, env: { ...env, ...options.env } }).done;
  const say = async (words, options) => {
    const { code, stdout, stderr } = await run(words, options);
    expect(code, stderr).toBe(0);
    return stdout;
  };
  return { home, env, run, say };
}

test("contexts are saved, chosen and deleted, and hold an address, a token and a namespace", async () => {
  const [lab, prod] = [await clusterOf({ bench: {} }), await clusterOf({ pi: {} })];
  const { Token } = await prod.api.ok("POST", "tokens", { Name: "ci", Role: "read" });
  await prod.api.run(wasmJob(HELLO, [], { Name: "ours", Namespace: "team" }));
  const { home, run, say } = user();
  await say(`context set lab --api ${lab.api.url}`);
  await say(`context set prod --api ${prod.api.url} --namespace team --token -`, {
    input: `${Token}\n`,
  });
  expect(statSync(join(home, "dunlin", "contexts.json")).mode & 0o077).toBe(0);

  expect(await say("fleet")).toContain("bench");
  expect(await say("whoami --context prod")).toMatch(/Role +read/);
  expect(await say("fleet", { env: { DUNLIN_CONTEXT: "prod" } })).toMatch(/^pi /m);
  await say("context use prod");
  expect(await say("job logs ours")).toContain("Hello");
  const listed = await say("context list");
  expect(listed).toMatch(/^\* +prod +http\S+ +team +saved$/m);
  expect(listed + (await say("context list -o json"))).not.toContain(Token);

  expect(await run("fleet --context prdo")).toMatchObject({
    code: 66,
    stderr: expect.stringContaining("Did you mean prod?"),
  });
  expect((await run(`fleet --context prod --api ${lab.api.url}`)).code).toBe(2);
  await say("context delete prod");
  expect(JSON.parse(await say("context list -o json"))).toEqual([
    { Name: "lab", API: lab.api.url, HasToken: false, IsCurrent: false },
  ]);
});

test("a job file that names no namespace goes to the context's", async () => {
  const { api } = await clusterOf({});
  const { say } = user();
  await say(`context set prod --api ${api.url} --namespace team`);
  const job = { ...wasmJob(HELLO), Type: "daemon", Name: "mine" };
  await say("job run -d -", { input: JSON.stringify(job) });
  await say("job run -d -", { input: JSON.stringify({ ...job, Namespace: "other" }) });
  expect((await api.get("jobs")).Items.map(({ Namespace }) => Namespace)).toEqual([
    "team",
    "other",
  ]);
  expect(await say("job describe mine")).toMatch(/Namespace +team/);
});

test("a context's token goes to no other address", async () => {
  const { api } = await clusterOf({});
  const { Token } = await api.ok("POST", "tokens", { Name: "ci", Role: "read" });
  const other = await tapOn(api.url);
  const { say } = user();
  await say(`context set prod --api ${api.url} --token ${Token}`);
  await say(`whoami --api ${other.url}`);
  await say("whoami", { env: { DUNLIN_API: other.url } });
  await say(`context set prod --api ${other.url}`);
  await say("whoami");
  expect(other.seen.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill(undefined));
});

/** Each loads the script as the manual says, and prints what Tab would offer after `$LINE`. */
const SHELLS = {
  bash: `eval "$(dunlin completion bash)"
    read -ra COMP_WORDS <<< "$LINE"
    [[ $LINE == *" " ]] && COMP_WORDS+=("")
    COMP_CWORD=$((\${#COMP_WORDS[@]} - 1))
    $(complete -p dunlin | grep -o '_dunlin')
    printf '%s\\n' "\${COMPREPLY[@]}"`,
  // zsh completes only at a prompt, so this reads the words that the script hands to compadd.
  zsh: `autoload -U compinit; compinit -D -u
    eval "$(dunlin completion zsh)"
    compadd() { print -l -- \${(P)2} }; _files() { }
    words=("\${(@s: :)LINE}"); CURRENT=$#words
    $_comps[dunlin]`,
  fish: `dunlin completion fish | source; complete -C "$LINE"`,
};

for (const [shell, script] of Object.entries(SHELLS)) {
  test.skipIf(!available(shell, outputOf(shell, "--version")))(
    `${shell} completes commands, flags and names`,
    async () => {
      const { api } = await clusterOf({ "pi-1": {}, "pi-2": {} });
      for (const Name of ["nightly", "night shift"]) await api.run(wasmJob(HELLO, [], { Name }));
      const { env, say } = user();
      await say(`context set lab --api ${api.url}`);
      async function offered(LINE) {
        const options = { cwd: scratch(), env: { ...env, LINE } };
        const { stdout, stderr } = await launch([shell, "-c", script], options).done;
        expect(stderr).toBe("");
        return stdout.trim().split("\n").sort().join(" ");
      }
      expect(await offered("dunlin job re")).toBe("reject replay rerun reset-state results revert");
      expect(await offered("dunlin run x.wasm --sel")).toBe("--selector");
      expect(await offered("dunlin job list -o ")).toBe("json table yaml");
      // On a busy machine, a look-up may give up.
      await expect.poll(() => offered("dunlin job logs -f ni")).toBe("nightly");
      await expect.poll(() => offered("dunlin node cordon pi-1 ")).toBe("pi-1 pi-2");
      expect(await offered("dunlin fleet --context ")).toBe("lab");
      expect(await offered("dunlin node describe --context nowhere ")).toBe("");
    },
  );
}

test("a port that is typed outranks an address in a variable", async () => {
  const [typed, other] = [await clusterOf({}), await clusterOf({})];
  await typed.api.ok("PUT", "queues/typed");
  const args = ["queue", "list", "--api-port", new URL(typed.api.url).port];
  const { stdout } = await dunlin(args, { env: { DUNLIN_API: other.api.url } }).done;
  expect(stdout).toContain("typed");
});

test.for([
  ["postgres://dunlin:hu/sh# hush@db/fleet", "postgres://dunlin:***@db/fleet"],
  ["postgres:/dunlin:hush@db/fleet", "postgres:/dunlin:***@db/fleet"],
  ["mysql://dunlin@db/fleet?password=hush", "mysql://dunlin@db/fleet?password=***"],
  ["host=db password=hush", "host=db password=***"],
])("a refused %s is quoted without its password", async ([url, quoted]) => {
  const start = (flags, env) =>
    dunlin(["orchestrator", "--data-dir", scratch(), ...flags], { env }).done;
  for (const { stderr } of await Promise.all([
    start(["--store", url]),
    start([], { DUNLIN_STORE: url }),
  ])) {
    expect(stderr).toContain(quoted);
    expect(stderr).toContain("postgres://USER@HOST/DATABASE");
    expect(stderr).not.toContain("hush");
  }
});
