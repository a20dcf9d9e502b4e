import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { form } from "../support/api.ts";
import { available, outputOf, scratch } from "../support/environment.ts";
import { HELLO_PATH } from "../support/guests.ts";
import { ANY_PORTS, dunlin, serve, up } from "../support/processes.ts";
import { hasInterpreter, hollowInterpreter, INTERPRETER_PATH } from "../support/python.ts";
import { webServer } from "../support/servers.ts";

const hasTools = available(
  "Python with pip, and openssl",
  outputOf("python3", "-m", "pip", "-V") && outputOf("openssl", "version"),
);

/** A directory to run the command in. Its pip finds only the wheels that lie there. */
function projectOn({ api }, files) {
  const cwd = scratch();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  const env = {
    DUNLIN_API: api.url,
    XDG_CACHE_HOME: scratch(),
    PIP_NO_INDEX: "1",
    PIP_FIND_LINKS: cwd,
  };
  return { cwd, cli: (args, more) => dunlin(args, { cwd, env: { ...env, ...more } }).done };
}

/** `contents` are the files of the wheel's one package. */
function writeWheel(directory, name, version, contents) {
  const source = scratch();
  const folders = {
    [name]: contents,
    [`${name}-${version}.dist-info`]: {
      METADATA: `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n`,
      WHEEL: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      RECORD: "",
    },
  };
  for (const [folder, files] of Object.entries(folders)) {
    mkdirSync(join(source, folder));
    for (const [file, text] of Object.entries(files))
      writeFileSync(join(source, folder, file), text);
  }
  const wheel = join(directory, `${name}-${version}-py3-none-any.whl`);
  execFileSync("python3", ["-m", "zipfile", "-c", wheel, ...Object.keys(folders)], { cwd: source });
}

async function secureSite() {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(scratch(), name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site";
  const more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert];
  execFileSync("openssl", [...request.split(" "), ...more], { stdio: "ignore" });
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (_, response) =>
    response.end("secure"),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { cert, host: `127.0.0.1:${server.address().port}` };
}

test.runIf(hasTools)(
  "the first script starts the set-up, and says why it can't finish",
  async () => {
    const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
    const { cli } = projectOn(hub, { "a.py": "pass" });
    expect((await cli(["run", "a.py"])).stderr).toMatch(
      /Setting it up.*Can't install componentize-py==.*interpreter add python --from/s,
    );
    expect((await cli(["run", "a.py"], { PATH: scratch() })).stderr).toContain("no Python 3.9");

    const { Token } = await hub.api.ok("POST", "tokens", { Name: "user", Role: "submit" });
    const asUser = await cli(["run", "a.py"], { DUNLIN_TOKEN: Token });
    expect(asUser).toMatchObject({
      code: 66,
      stderr: expect.stringContaining("An admin sets it up"),
    });
    expect(await cli(["interpreter", "add", "python", "--from", HELLO_PATH])).toMatchObject({
      code: 65,
      stderr: expect.stringContaining("hello.wasm is not a Python interpreter for Dunlin"),
    });
  },
);

// The real builder is slow, so this one only copies a file. `.ci/run` runs the real one.
test.runIf(hasTools)(
  "the first script is submitted after the set-up, which runs once",
  async () => {
    const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
    const { cwd, cli } = projectOn(hub, { "a.py": "pass" });
    writeWheel(cwd, "componentize_py", "0.25.1", {
      "__init__.py":
        "import shutil, sys\ndef script(): shutil.copy(__path__[0] + '/built', sys.argv[sys.argv.index('-o') + 1])",
      built: hollowInterpreter(),
    });
    const args = ["run", "a.py", "--detach", "--queue-timeout", "1h"];
    const first = await cli(args);
    expect(first).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("Added the interpreter"),
    });
    const { Job } = await hub.api.get(`jobs/${first.stdout.trim()}`);
    expect(Job.Tasks[0].Engine.Params.Interpreter.Source.Params.Size).toBe(
      hollowInterpreter().length,
    );
    expect(await cli(args)).toMatchObject({
      code: 0,
      stderr: expect.not.stringContaining("Setting it up"),
    });
  },
);

test.runIf(hasTools && hasInterpreter())(
  "scripts run from the command, a job file and a form, even after a restore",
  async () => {
    const [trusted, untrusted] = [await secureSite(), await secureSite()];
    const network = [
      "--allow-network",
      "--allow-address",
      "127.0.0.1/32",
      "--extra-ca",
      trusted.cert,
    ];
    const hub = await up(network);
    const { api } = hub;
    const { cwd, cli } = projectOn(hub, {
      "main.py": `# /// script
# dependencies = ["greeting"]
# ///
import os, sys, greeting, helper
print(greeting.text, sys.argv[1], sorted(os.listdir(os.path.dirname(__file__))))
helper.end(sys.argv[1])`,
      "helper.py": "def end(how):\n    if how == 'badly': raise ValueError(how)",
      "secrets.txt": "",
      "get.py":
        "import sys, urllib.request\nfor url in sys.argv[1:]: print(urllib.request.urlopen(url).read())",
      "job.yaml":
        "Type: batch\nTasks: [{Name: main, Engine: {Type: python, Params: {File: main.py, Parameters: [well]}}}]",
    });
    writeWheel(cwd, "greeting", "1", {
      "__init__.py": "text = open(__path__[0] + '/text').read()",
      text: "hello",
    });
    const { url } = await webServer((_, response) => response.end(readFileSync(INTERPRETER_PATH)));
    expect((await cli(["interpreter", "add", "python", "--from", url])).code).toBe(0);

    const sent = "['greeting', 'greeting-1.dist-info', 'helper.py', 'main.py']";
    expect(await cli(["run", "main.py", "badly"])).toMatchObject({
      code: 1,
      stdout: `hello badly ${sent}\n`,
      stderr: expect.stringContaining('  File "/script/helper.py", line 2, in end\n'),
    });
    expect((await cli(["job", "run", "job.yaml"])).stdout).toContain(`hello well ${sent}\n`);

    const domains = [trusted, untrusted].flatMap(({ host }) => ["--domain", host]);
    const urls = [trusted, untrusted].map(({ host }) => `https://${host}/`);
    expect(await cli(["run", "get.py", ...domains, ...urls])).toMatchObject({
      stdout: "b'secure'\n",
      stderr: expect.stringContaining("ssl.SSLCertVerificationError"),
    });

    const backup = join(cwd, "backup.tar.gz");
    expect((await cli(["backup", backup])).code).toBe(0);
    const dataDir = scratch();
    expect((await cli(["restore", backup, "--data-dir", dataDir])).code).toBe(0);
    const restored = await serve(["up", "--data-dir", dataDir, ...ANY_PORTS, "--name", "new"]);
    expect(await restored.api.get("interpreters")).toEqual(await api.get("interpreters"));
    const fetched = [];
    for (const _run of [1, 2]) {
      const body = form([["module", Buffer.from("print(6 * 7)"), "sum.py"]]);
      const reply = await restored.api.fetch("/api/v1/run", { method: "POST", body });
      expect(await reply.text()).toBe("42\n");
      const executions = await restored.api.executions(reply.headers.get("Dunlin-Job-Id"));
      fetched.push(executions.at(-1).Inputs.FetchedBytes);
    }
    expect(fetched).toEqual([readFileSync(INTERPRETER_PATH).length, 0]);
  },
);
