import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { sha256 } from "../../core/platform/ids.ts";
import { Outbound } from "../../core/remote/outbound.ts";
import { LiveState } from "../../orchestrator/state/live-state.ts";
import { failureOf, form, gate, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { component, hasComponents } from "../support/components.ts";
import { HELLO, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { hasRegistry, LOGIN, useRegistry } from "../support/registry.ts";
import { passOnly, tapOn, webServer } from "../support/servers.ts";
import { workflow } from "../support/workflows.ts";

const LOOPBACK = { allowedAddresses: ["127.0.0.1"] };
const cluster = useCluster({ name: "pi", ...LOOPBACK });
const run = (job) => cluster.api.run(job);
const reading = (Reference, commands, job) => readingJob("oci", { Reference }, commands, job);
const running = (EntryModule, args) => wasmJob(HELLO, args, { params: { EntryModule } });

/** Makes every node look like one with an older agent. */
function withOlderAgents(change) {
  const { node } = LiveState.prototype;
  const spy = vi.spyOn(LiveState.prototype, "node").mockImplementation(function (id) {
    const found = node.call(this, id);
    return found && { ...found, info: { ...found.info, ...change } };
  });
  onTestFinished(() => spy.mockRestore());
}

describe.runIf(hasRegistry())("with a registry", () => {
  const registry = useRegistry();
  const at = (name, host = registry.open) => `oci://${host}/${name}`;
  async function tapped(host = registry.open) {
    const tap = await tapOn(`http://${host}`);
    return Object.assign(tap, { host: new URL(tap.url).host });
  }

  test("a module runs by its tag or its digest, and only its own layer is fetched, once", async () => {
    const files = { "build/hello": HELLO, README: "words" };
    const digest = registry.push("team/hello:1", files, ["build/hello:application/wasm", "README"]);
    const tap = await tapped();
    const first = await run(running(at("team/hello:1", tap.host), ["tag"]));
    expect(stdoutOf(first)).toBe("Hello, tag!\n");
    expect(runOf(first).Inputs.FetchedBytes).toBe(HELLO.length);
    const { Items } = await cluster.api.get(`jobs/${first.JobID}/history`);
    expect(Items.map(({ Event }) => Event.Message)).toContain(
      `${at("team/hello:1", tap.host)} is ${digest}`,
    );

    tap.seen.length = 0;
    const second = await run(running(at(`team/hello@${digest}`, tap.host), ["digest"]));
    expect([stdoutOf(second), tap.seen]).toEqual(["Hello, digest!\n", []]);
  });

  test("a module needs no disk space for the other layers of its artifact", async () => {
    registry.push("heavy:1", { "a.wasm": HELLO, model: "large" });
    const manifest = JSON.parse(registry.oras(["manifest", "fetch", `${registry.open}/heavy:1`]));
    manifest.layers[1].size = 2 ** 50;
    const [tap, text] = [await tapped(), JSON.stringify(manifest)];
    tap.fault = ({ url }, response) => url.includes("/manifests/") && response.end(text);
    const reply = await run(running(at(`heavy@sha256:${sha256(text)}`, tap.host), ["a"]));
    expect(stdoutOf(reply)).toBe("Hello, a!\n");
  });

  test("a module that is too large is not downloaded", async () => {
    const layers = [{ digest: `sha256:${sha256("large")}`, size: 128 * 2 ** 20 + 1 }];
    const [tap, text] = [await tapped(), JSON.stringify({ layers })];
    tap.fault = (_, response) => response.end(text);
    const reply = await run(running(at(`large@sha256:${sha256(text)}`, tap.host)));
    expect(failureOf(reply).Message).toContain("is larger than 128 MiB");
    expect(tap.seen.filter(({ url }) => url.includes("/blobs/"))).toEqual([]);
  });

  test("a registry on loopback can't have a login sent to another host without TLS", async () => {
    const [tap, tokens] = [await tapped(), await tapped()];
    // This address leads to the test's own server, but does not count as loopback.
    const realm = tokens.url.replace("127.0.0.1", "0.0.0.0");
    const challenge = { "www-authenticate": `Bearer realm="${realm}"` };
    tap.fault = (_, response) => response.writeHead(401, challenge).end();
    await cluster.api.ok("PUT", "secrets/any", "anything");
    const Credentials = { Username: "any", Password: "secret:any" };
    const job = readingJob("oci", { Reference: at("any:1", tap.host), Credentials }, []);
    expect(failureOf(await run(job)).Message).toContain("which is not an https URL");
    expect(tokens.seen).toEqual([]);
  });

  test("the command and curl take a reference", async () => {
    registry.push("shell.js:latest", { "shell.wasm": SHELL });
    registry.push("text:1", { a: "from a layer" });
    const args = ["run", at("shell.js"), "-i", `${at("text:1")}:/in`, "--", "cat in/a"];
    const { stdout } = await dunlin(args, { env: { DUNLIN_API: cluster.api.url } }).done;
    expect(stdout).toBe("from a layer");
    const body = form([
      ["module", at("shell.js")],
      ["arg", "echo hi"],
    ]);
    const reply = await cluster.api.fetch("/api/v1/run", { method: "POST", body });
    expect(await reply.text()).toBe("hi\n");
  });

  test.runIf(hasComponents)("a component runs, with the config of a Wasm artifact", async () => {
    const files = { "config.json": "{}", c: component("shell") };
    const config = ["--config", "config.json:application/vnd.wasm.config.v0+json"];
    registry.push("component:1", files, [...config, "c:application/wasm"]);
    expect(stdoutOf(await run(running(at("component:1"), ["echo hi"])))).toBe("hi\n");
  });

  test("an input has the files and the directories that were pushed", async () => {
    const files = {
      top: "1",
      "deep/b": "2",
      "deep/tree/c": "3",
      "deep/tree/sub/d": "4",
      empty: "",
    };
    registry.push("data:1", files, ["top", "deep/b", "deep/tree", "empty"]);
    const commands = Object.keys(files).map((path) => `cat in/${path}`);
    expect(stdoutOf(await run(reading(at("data:1"), commands)))).toBe("1234");
    registry.push("data:whole", files, ["."]);
    expect(stdoutOf(await run(reading(at("data:whole"), commands)))).toBe("1234");
  });

  test("an index leads to its Wasm manifest", async () => {
    const put = (tag, manifest) => {
      writeFileSync(join(registry.directory, "manifest"), JSON.stringify(manifest));
      registry.oras(["manifest", "push", `${registry.open}/multi:${tag}`, "manifest"]);
    };
    const manifests = Object.entries({ amd64: "other", wasm: HELLO }).map(([architecture, m]) => {
      registry.push(`multi:${architecture}`, { m });
      const args = ["manifest", "fetch", "--descriptor", `${registry.open}/multi:${architecture}`];
      return { ...JSON.parse(registry.oras(args)), platform: { architecture, os: "any" } };
    });
    const mediaType = "application/vnd.oci.image.index.v1+json";
    put("both", { schemaVersion: 2, mediaType, manifests });
    expect(stdoutOf(await run(running(at("multi:both"), ["a"])))).toBe("Hello, a!\n");
    put("unclear", { schemaVersion: 2, mediaType, manifests: [manifests[0], manifests[0]] });
    expect(failureOf(await run(running(at("multi:unclear")))).Message).toMatch(/index of 2/);
  });

  test.each(["token", "basic"])(
    "a %s login opens an artifact, but not its cached copy to others",
    async (kind) => {
      const Reference = at(
        `private@${registry.push("private:1", { a: "private" })}`,
        registry[kind],
      );
      await cluster.api.ok("PUT", "secrets/right", LOGIN.password);
      await cluster.api.ok("PUT", "secrets/wrong", "not the password");
      const as = (name) => {
        const Credentials = name && { Username: LOGIN.user, Password: `secret:${name}` };
        return run(readingJob("oci", { Reference, Credentials }, ["cat in/a"]));
      };
      const reply = await as("right");
      expect(stdoutOf(reply)).toBe("private");
      expect(JSON.stringify(reply)).not.toContain(LOGIN.password);
      for (const name of [undefined, "wrong"])
        expect(failureOf(await as(name))).toMatchObject({ ErrorCode: "AccessDenied" });
    },
  );

  test("a public artifact needs only an anonymous token, which a redirect does not get", async () => {
    registry.push("public/a:1", { a: "public" });
    const [tap, store] = [await tapped(registry.token), await tapped()];
    tap.fault = ({ url }, response) =>
      url.includes("/blobs/") && response.writeHead(307, { location: store.url + url }).end();
    expect(stdoutOf(await run(reading(at("public/a:1", tap.host), ["cat in/a"])))).toBe("public");
    expect(tap.seen.at(-1).headers.authorization).toMatch(/^Bearer /);
    expect(store.seen.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });

  test("nodes that resolve a moving tag at the same time all run the same bytes", async () => {
    const { api } = await clusterOf({ a: LOOPBACK, b: LOOPBACK, c: LOOPBACK });
    const digests = ["0", "1", "2"].map((a) => registry.push(`race:${a}`, { a }));
    await api.ok("PUT", "secrets/any", "anything");
    // With credentials no bid asks the registry. The tag moves between the three nodes' requests.
    const [tap, waiting] = [await tapped(), []];
    tap.fault = ({ method }, response) => {
      if (method !== "HEAD") return false;
      if (waiting.push(response) === 3)
        for (const [index, each] of waiting.entries())
          each.writeHead(200, { "docker-content-digest": digests[index] }).end();
      return true;
    };
    const Credentials = { Username: "any", Password: "secret:any" };
    const Params = { Reference: at("race:0", tap.host), Credentials };
    const { Executions } = await api.run(readingJob("oci", Params, ["cat in/a"], { Type: "ops" }));
    const outputs = Executions.Items.map(({ RunOutput }) => RunOutput.Stdout).join("");
    expect(outputs).toMatch(/^(000|111|222)$/);
  });

  test("a late node, a restart and a revert keep a version's bytes, and a rerun resolves anew", async () => {
    const fleet = await clusterOf({ a: LOOPBACK });
    const { api } = fleet;
    const outputs = async () => {
      const live = (await api.executions("app")).filter(
        (each) => each.ComputeState.Name === "Running",
      );
      return Promise.all(live.map(({ ID }) => api.logs("app", `?execution_id=${ID}`)));
    };
    const job = { Name: "app", Type: "daemon", Update: { HealthyAfter: "0s" } };
    registry.push("app:stable", { a: "old" });
    await api.submit(reading(at("app:stable"), ["cat in/a", "sleep 999999"], job));
    await expect.poll(outputs).toEqual(["old"]);
    registry.push("app:stable", { a: "new" });
    await fleet.addAgent({ name: "b", ...LOOPBACK });
    await expect.poll(outputs).toEqual(["old", "old"]);
    await api.ok("PUT", "jobs/app/rerun", {});
    await expect.poll(outputs).toEqual(["new", "new"]);
    await api.ok("PUT", "jobs/app/revert", { JobVersion: 1 });
    await expect.poll(outputs).toEqual(["old", "old"]);
    await fleet.restart(fleet.nodes.a, { name: "a", ...LOOPBACK });
    await fleet.addAgent({ name: "c", ...LOOPBACK });
    await expect
      .poll(async () => (await outputs()).map((text) => text.split("\n").at(-1)))
      .toEqual(["old", "old", "old"]);
  });

  test("a revert keeps its bytes after many later versions", async () => {
    const job = reading(at("many:1"), ["cat in/a"], { Name: "many" });
    registry.push("many:1", { a: "old" });
    await run(job);
    registry.push("many:1", { a: "new" });
    for (let count = 0; count < 33; count++) expect(stdoutOf(await run(job))).toBe("new");
    await cluster.api.ok("PUT", "jobs/many/revert", { JobVersion: 1 });
    expect(stdoutOf(await cluster.api.wait("many"))).toBe("old");
  });

  test("a workflow's steps share one digest", async () => {
    const door = gate();
    const { api } = await clusterOf({ a: { ...LOOPBACK, allowedPaths: [`${door.directory}:rw`] } });
    registry.push("steps:1", { a: "old" });
    const first = reading(at("steps:1"), ["write gate/begun 1", "await gate/go"], {
      Name: "first",
    });
    first.Tasks[0].InputSources.push(...door.task.InputSources);
    const second = reading(at("steps:1"), ["cat in/a"], { Name: "second", DependsOn: "first" });
    const id = await api.submit(workflow([first, second]));
    await expect.poll(door.files).toHaveProperty("begun");
    registry.push("steps:1", { a: "new" });
    door.open();
    await api.wait(id);
    expect(await api.logs(id, "?step=second")).toContain("old");
  });

  test("a damaged layer or manifest is refused", async () => {
    registry.push("damaged:layer", { a: "right" });
    writeFileSync(registry.pathOf(sha256("right")), "wrong");
    const digest = registry.push("damaged:manifest", { a: "other" });
    const tap = await tapped();
    tap.fault = ({ url }, response) => url.includes(digest) && response.end('{"layers":[]}');
    for (const name of ["damaged:layer", `damaged@${digest}`])
      expect(failureOf(await run(reading(at(name, tap.host), [])))).toMatchObject({
        ErrorCode: "ChecksumMismatch",
      });
  });

  test("a layer that is cut resumes", async () => {
    registry.push("large:1", { a: randomBytes(2 ** 21) });
    const tap = await tapped();
    tap.relay = ({ url, headers }, reply, response) =>
      url.includes("/blobs/") &&
      !headers.range &&
      passOnly(2 ** 20, reply, response, () => response.destroy());
    const reply = await run(reading(at("large:1", tap.host), ["echo ok"]));
    expect(stdoutOf(reply)).toBe("ok\n");
    expect(tap.seen.at(-1).headers.range).toMatch(/^bytes=[1-9]/);
  });

  test("what can't be run or mounted says why", async () => {
    registry.push("odd:two", { "a.wasm": HELLO, "b.wasm": HELLO });
    registry.push("odd:nested", { "a/b": "1" }, ["a", "a/b"]);
    registry.push("odd:outside", { c: "2" });
    const manifest = JSON.parse(
      registry.oras(["manifest", "fetch", `${registry.open}/odd:outside`]),
    );
    for (const [tag, annotations] of Object.entries({
      outside: { "org.opencontainers.image.title": "../c" },
      image: undefined,
    })) {
      const layers = [{ ...manifest.layers[0], annotations }];
      writeFileSync(join(registry.directory, "manifest"), JSON.stringify({ ...manifest, layers }));
      registry.oras(["manifest", "push", `${registry.open}/odd:${tag}`, "manifest"]);
    }
    for (const [job, message] of [
      [running(at("odd:two")), /has 2 Wasm files/],
      [running(at("odd:none")), /odd:none, the server answered 404/],
      [running(at("odd:image")), /is a container image/],
      [reading(at("odd:nested"), []), /"a\/b" twice, or within another layer/],
      [reading(at("odd:outside"), []), /points outside its directory/],
    ])
      expect(failureOf(await run(job)).Message).toMatch(message);
  });

  test("a registry with TLS needs a CA that the node trusts", async () => {
    registry.push("secure:1", { a: "ok" });
    const Params = { Reference: at("secure:1", registry.tls), PlainHTTP: false };
    const job = readingJob("oci", Params, ["cat in/a"]);
    const ca = readFileSync(join(registry.directory, "cert"), "utf8");
    const outbound = new Outbound({ bypass: [] }, [ca]);
    const trusting = await clusterOf({ a: { ...LOOPBACK, outbound } });
    expect(stdoutOf(await trusting.api.run(job))).toBe("ok");
    const id = await cluster.api.submit(job);
    await expect
      .poll(async () => JSON.stringify(await cluster.api.executions(id)))
      .toContain("is not trusted");
    await cluster.api.ok("DELETE", `jobs/${id}`);
  });

  test("the node's address rules and its proxy apply", async () => {
    registry.push("rules:1", { a: "ok" });
    const [tap, proxy] = [await tapped(), await tapped()];
    const job = reading(at("rules:1", tap.host), ["cat in/a"]);
    const { api } = await clusterOf({ strict: {} });
    expect(failureOf(await api.run(job)).Message).toContain("--allow-address 127.0.0.1");
    expect(tap.seen).toEqual([]);

    // The rules never send loopback to a proxy.
    const outbound = new Outbound({ bypass: [] });
    outbound.proxyFor = ({ port }) =>
      tap.host.endsWith(`:${port}`) ? new URL(proxy.url) : undefined;
    const behind = await clusterOf({ a: { ...LOOPBACK, outbound } });
    expect([stdoutOf(await behind.api.run(job)), tap.seen]).toEqual(["ok", []]);
  });
});

test.each([
  "oci://name",
  "oci://host/Upper:1",
  "oci://host/a@sha256:12",
  "oci://u:p@host/a",
  "oci://host/../a",
])("%s is refused", async (reference) => {
  for (const job of [running(reference), reading(reference, [])])
    expect((await cluster.api.call("POST", "jobs", job)).body.Message).toMatch(
      /not an OCI reference/,
    );
});

test("a download is checked against ChecksumSHA256", async () => {
  const { url: URL } = await webServer((_, response) => response.end("right"));
  const withSum = (ChecksumSHA256) =>
    run(readingJob("urlDownload", { URL, ChecksumSHA256 }, ["cat in/download"]));
  for (const encoding of ["hex", "base64"]) {
    const checksum = Buffer.from(sha256("right"), "hex").toString(encoding);
    expect(stdoutOf(await withSum(checksum))).toBe("right");
  }
  expect(failureOf(await withSum(sha256("other")))).toMatchObject({
    ErrorCode: "ChecksumMismatch",
  });
});

test("an older agent gets neither an artifact nor a download with a checksum", async () => {
  const { url: URL } = await webServer((_, response) => response.end("right"));
  withOlderAgents({ features: [], sources: ["inline", "urlDownload"] });
  const reasonFor = async (job) => (await cluster.api.ok("POST", "jobs/plan", job)).Items[0].Reason;
  expect(await reasonFor(running(`${URL.replace("http", "oci")}/a`))).toMatch(/no source "oci"/);
  const checked = readingJob("urlDownload", { URL, ChecksumSHA256: sha256("right") }, []);
  expect(await reasonFor(checked)).toMatch(/would ignore ChecksumSHA256/);
});
