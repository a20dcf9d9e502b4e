import { X509Certificate } from "node:crypto";
import { cpSync, existsSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createCa, createServerIdentity } from "../../orchestrator/access/certificates.ts";
import { fromRoot, runtimesLike, scratch } from "../support/environment.ts";
import { ANY_PORTS, dunlin, fixedPort, serve } from "../support/processes.ts";

const HELLO = fromRoot("wasm-examples/hello/hello.wasm");

async function certificateFiles() {
  const [directory, ca] = [scratch(), await createCa()];
  const contents = { ca: ca.cert, ...(await createServerIdentity(ca, ["localhost"])) };
  for (const [name, pem] of Object.entries(contents)) writeFileSync(join(directory, name), pem);
  return Object.fromEntries(Object.keys(contents).map((name) => [name, join(directory, name)]));
}

test.for(runtimesLike("bun"))(
  "on $name, an admin runs a fleet over TLS with tokens, and none reaches a log",
  async (runtime, { skip }) => {
    if (!runtime.executable) skip();
    const [dataDir, files] = [scratch(), await certificateFiles()];
    const secured = [
      "--api-auth",
      "all",
      "--api-cert",
      files.cert,
      "--api-key",
      files.key,
      "--certificate-lifetime",
      "6s",
    ];
    const hub = await serve(
      ["orchestrator", "--data-dir", dataDir, "--advertise", "127.0.0.1", ...ANY_PORTS, ...secured],
      {
        runtime,
      },
    );
    const firstTokenPath = join(dataDir, "orchestrator/first-token");
    expect(statSync(firstTokenPath).mode & 0o077).toBe(0);
    const admin = readFileSync(firstTokenPath, "utf8");
    const env = {
      DUNLIN_API: hub.api.url.replace("127.0.0.1", "localhost"),
      DUNLIN_API_CA: files.ca,
    };
    const as = (token, ...args) => hub.cli(args, { env: { ...env, DUNLIN_TOKEN: token } });
    const ok = async (token, ...args) => {
      const { code, stdout, stderr } = await as(token, ...args);
      expect(code, stderr).toBe(0);
      return stdout.trim();
    };

    expect((await as("", "node", "list")).stderr).toContain("This needs an API token");
    expect(
      (await hub.cli(["node", "list"], { env: { DUNLIN_API: env.DUNLIN_API } })).stderr,
    ).toContain("--api-ca");

    const joinToken = await ok(admin, "join-token", "--uses", "5", "--ttl", "1h");
    const [card, copy] = [scratch(), scratch()];
    const agent = dunlin(["agent", "--data-dir", card, "--name", "pi", "--join", joinToken], {
      runtime,
    });
    await agent.prints(/waits for `dunlin node approve`/);
    expect(await ok(admin, "node", "list")).toMatch(/pi +pending/);
    expect(await as(admin, "node", "approve", "typo", "pi")).toMatchObject({
      code: 66,
      stdout: "Approved pi.\n",
    });
    await agent.prints(/is connected/);
    expect(await ok(admin, "join-token", "list")).toMatch(/t-\w+ +1 of 5 +pending +active/);

    const team = await ok(
      admin,
      "token",
      "create",
      "team",
      "--role",
      "submit",
      "--namespace",
      "red",
    );
    expect(
      await ok(team, "run", HELLO, "--namespace", "red", "--name", "greet", "--", "team"),
    ).toBe("Hello, team!");
    expect(await ok(team, "job", "describe", "greet", "--namespace", "red")).toMatch(
      /Submitted, by team \(t-\w+\)/,
    );
    expect((await as(team, "node", "revoke", "pi")).stderr).toContain("needs the role admin");
    const [{ ID }] = JSON.parse(await ok(admin, "token", "list", "-o", "json")).filter(
      ({ Name }) => Name === "team",
    );
    await ok(admin, "token", "revoke", ID);
    expect((await as(team, "job", "list")).stderr).toContain("has been revoked");

    const endOfCertificate = () =>
      new X509Certificate(JSON.parse(readFileSync(join(card, "agent/membership.json"))).cert)
        .validTo;
    const first = endOfCertificate();
    await expect.poll(endOfCertificate).not.toBe(first);

    cpSync(card, copy, { recursive: true, filter: (path) => !path.endsWith(".tmp") });
    const clone = dunlin(["agent", "--data-dir", copy], { runtime });
    await clone.prints(/is a copy.*waits for/s);
    await ok(admin, "node", "revoke", "pi");
    await agent.prints(/has been revoked/);
    expect(await ok(admin, "audit")).toMatch(/first-admin \(t-\w+\) +Revoked the node pi/);

    const output = [hub, agent, clone].map(({ stdout, stderr }) => stdout + stderr).join();
    for (const secret of [admin, team, joinToken])
      expect(output).not.toContain(secret.trim().slice(-32));
    expect(output).not.toMatch(/dunlin1\.|PRIVATE KEY/);
  },
);

test("`up` stays reachable when its own node has been rejected", async () => {
  const args = ["up", "--data-dir", scratch(), "--name", "pi", ...ANY_PORTS];
  const first = await serve(args);
  await first.api.changeNode("pi", "reject");
  await first.kill();
  const { api } = await serve(args);
  await api.changeNode("pi", "approve");
  await expect.poll(() => api.nodeRegistry()).toEqual({ pi: "CONNECTED" });
});

test("a daemon outlives an output that can't be written to", async ({ skip }) => {
  if (!existsSync("/dev/full")) skip();
  const [port, full] = [await fixedPort(), ["sh", "-c", 'exec "$@" >/dev/full 2>&1', "sh"]];
  dunlin(["up", "--data-dir", scratch(), ...ANY_PORTS, "--api-port", String(port)], {
    prefix: full,
  });
  const run = async () =>
    (await dunlin(["run", HELLO, "--api-port", String(port), "--", "you"]).done).stdout;
  await expect.poll(run).toBe("Hello, you!\n");
});

test("`up` keeps its own node when its directory moves to another machine", async () => {
  const dataDir = scratch();
  const args = ["up", "--data-dir", dataDir, "--name", "pi", ...ANY_PORTS];
  await (await serve(args)).kill();
  // What finding another board's serial number does.
  renameSync(join(dataDir, "agent/node.key"), join(dataDir, "agent/origin.key"));
  const { api } = await serve(args);
  await expect.poll(() => api.nodeRegistry()).toEqual({ pi: "CONNECTED" });
});
