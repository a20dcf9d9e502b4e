import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { buffer, text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { HttpsClient } from "../../agent/link/https-client.ts";
import { DunlinClient } from "../../cli/client/client.ts";
import { TASK_PORT_TUNNELS_MAX, TUNNEL_IDLE_MS_MAX, TUNNELS_MAX } from "../../core/model/tunnel.ts";
import { clusterOf } from "../support/cluster.ts";
import { movableClock } from "../support/environment.ts";
import { fixedPort } from "../support/processes.ts";
import { echoServer, namingService, tcpServer } from "../support/tunnels.ts";

async function reaching(server, options) {
  const cluster = await clusterOf({ pi: { allowedForwards: [server.address], ...options } });
  const { api } = cluster;
  const target = { node: "pi", to: server.address };
  const open = (token) => new DunlinClient(api.url, { token }).forward(target);
  return { cluster, api, open, client: new DunlinClient(api.url) };
}
const failureOf = (tunnel) => finished(tunnel.resume()).catch((error) => error);

test("bytes arrive whole both ways, and the answer may follow the end of the request", async () => {
  const server = await tcpServer(async (socket) => {
    const chunks = [];
    socket.on("data", (chunk) => chunks.push(chunk));
    await once(socket, "end");
    socket.end(Buffer.concat(chunks).reverse());
  });
  const { open } = await reaching(server);
  for (const size of [0, 1, 262_144, 5_000_001]) {
    const sent = randomBytes(size);
    const answer = await buffer((await open()).end(sent));
    expect(answer.reverse().equals(sent)).toBe(true);
  }
  await expect.poll(() => server.sockets.size).toBe(0);
});

test("only an admin reaches only the listed addresses, and is audited", async () => {
  const [listed, other] = [await echoServer(), await echoServer()];
  const { api, open, client } = await reaching(listed);
  await expect(client.forward({ node: "pi", to: other.address })).rejects.toMatchObject({
    code: "Forbidden",
    hint: expect.stringContaining(`--allow-forward ${other.address}`),
  });
  const tokenOf = async (Role) => (await api.ok("POST", "tokens", { Name: Role, Role })).Token;
  await expect(open(await tokenOf("submit"))).rejects.toThrow("needs the role admin");
  const admin = await tokenOf("admin");
  for (const word of ["one", "two"]) expect(await text((await open(admin)).end(word))).toBe(word);
  const entries = (await api.get("audit")).Items.filter(({ By }) => By.includes("admin"));
  expect(entries.map(({ Message }) => Message)).toEqual([
    `Asked to forward to ${listed.address} on pi`,
  ]);
});

test("forwarding is off by default, and a closed port or an absent node is explained", async () => {
  const closed = `127.0.0.1:${await fixedPort()}`;
  const { api, nodes } = await clusterOf({ plain: {}, pi: { allowedForwards: [closed] } });
  const forward = (node) => new DunlinClient(api.url).forward({ node, to: closed });
  await expect(forward("plain")).rejects.toThrow("does not allow forwarding");
  await expect(forward("pi")).rejects.toThrow(`pi can't connect to ${closed}`);
  await nodes.pi.close();
  await expect.poll(() => api.nodeRegistry()).toMatchObject({ pi: "DISCONNECTED" });
  await expect(forward("pi")).rejects.toThrow("pi is not connected");
});

test.for(["token", "node"])("a tunnel ends when its %s is revoked", async (what) => {
  const server = await echoServer();
  const { api, open } = await reaching(server);
  const { ID, Token } = await api.ok("POST", "tokens", { Name: "a", Role: "admin" });
  const tunnel = await open(Token);
  tunnel.write("a");
  await once(tunnel, "data");
  const failure = failureOf(tunnel);
  await (what === "token" ? api.ok("DELETE", `tokens/${ID}`) : api.changeNode("pi", "revoke"));
  expect((await failure).message).toContain("The tunnel was cut");
  await expect.poll(() => server.sockets.size).toBe(0);
});

test("a reader that has stopped holds up the writer, and nothing else on the node", async () => {
  const chunk = Buffer.alloc(1 << 20);
  let writtenMiB = 0;
  const server = await tcpServer((socket) => {
    const write = () => socket.write(chunk, (error) => error || (++writtenMiB < 1000 && write()));
    write();
  });
  const { api, open } = await reaching(server);
  const tunnel = await open();
  for (let before = -1; writtenMiB !== before; await sleep(1000)) before = writtenMiB;
  // The system's buffers for three connections hold nearly all of this.
  expect(writtenMiB).toBeLessThan(200);
  expect((await api.get("nodes/pi/files")).Items).toEqual([]);
  tunnel.destroy();
  await expect.poll(() => server.sockets.size).toBe(0);
});

test("a node has a limit on its tunnels, and one that closes frees its place", async () => {
  const { open } = await reaching(await echoServer());
  const tunnels = [];
  while (tunnels.length < TUNNELS_MAX.node) tunnels.push(await open());
  await expect(open()).rejects.toMatchObject({ code: "ResourceExhausted" });
  tunnels.pop().destroy();
  await expect.poll(async () => text((await open()).end("again"))).toBe("again");
});

test("an idle tunnel is closed by the device", async () => {
  const clock = movableClock(25_000);
  const { open } = await reaching(await echoServer(), { clock });
  const failure = failureOf(await open());
  clock.skip(TUNNEL_IDLE_MS_MAX);
  expect((await failure).message).toContain("after 30m without traffic");
});

test("a tunnel counts against the traffic budget, and ends with it", async () => {
  const { open } = await reaching(await echoServer(), { monthlyBudgetBytes: 3_000_000 });
  expect(await buffer((await open()).end(Buffer.alloc(1e6)))).toHaveLength(1e6);
  expect((await failureOf((await open()).end(Buffer.alloc(1e6)))).message).toContain("budget");
  await expect(open()).rejects.toThrow("pi has used up its monthly budget");
});

test("any websocket client can use the route", async () => {
  const server = await echoServer();
  const { api } = await reaching(server);
  const socket = new WebSocket(
    `${api.url}/api/v1/orchestrator/nodes/pi/forward?to=${server.address}`,
  );
  await once(socket, "open");
  socket.send(Buffer.from("hello"));
  expect(String((await once(socket, "message"))[0])).toBe("hello");
  socket.close();
  await expect.poll(() => server.sockets.size).toBe(0);
});

test("a job's port is reached within the token's namespace, with no --allow-forward", async () => {
  const { api } = await clusterOf({ pi: { network: "all" } });
  await api.submit(namingService({ Namespace: "shop" }));
  const clientIn = async (namespace, Role = "submit") => {
    const fields = { Name: namespace + Role, Role, Namespaces: [namespace] };
    return new DunlinClient(api.url, {
      token: (await api.ok("POST", "tokens", fields)).Token,
      namespace,
    });
  };
  const own = await clientIn("shop");
  await expect.poll(() => own.checkForward({ job: "web" })).toMatchObject({ NodeID: "pi" });
  const tunnel = await own.forward({ job: "web" });
  tunnel.write("GET / HTTP/1.0\r\n\r\n");
  expect(await text(tunnel)).toMatch(/200 OK.*pi/s);
  await expect(own.forward({ job: "web", port: "htp" })).rejects.toMatchObject({
    hint: "Did you mean http?",
  });
  await expect((await clientIn("other")).forward({ job: "web" })).rejects.toMatchObject({
    code: "NotFound",
  });
  await expect((await clientIn("shop", "read")).forward({ job: "web" })).rejects.toMatchObject({
    code: "Forbidden",
  });
});

async function serving(Port, options) {
  const { api } = await clusterOf({ pi: { network: "all", ...options } });
  const client = new DunlinClient(api.url);
  const job = namingService();
  Object.assign(job.Tasks[0].Network.Ports[0], Port);
  await api.submit(job);
  await expect.poll(() => client.checkForward({ job: "web" })).toMatchObject({ NodeID: "pi" });
  return { api, client, job };
}
async function pageOf(client) {
  const tunnel = await client.forward({ job: "web" });
  tunnel.write("GET / HTTP/1.0\r\n\r\n");
  return text(tunnel);
}

test("a job's port on every address is reached", async () => {
  const { client } = await serving({ HostNetwork: "0.0.0.0" });
  expect(await pageOf(client)).toMatch(/200 OK.*pi/s);
});

test.runIf(process.platform === "linux")(
  "a job's port never leads to the owner's program on another address",
  async () => {
    const owners = await tcpServer((socket) => socket.end("the owner's database"));
    const Static = Number(owners.address.split(":")[1]);
    const { api, client, job } = await serving({ HostNetwork: "127.0.0.2", Static });
    // No node can run the new version, so the old one goes on.
    job.Tasks[0].Network.Ports[0].HostNetwork = "127.0.0.1";
    job.Tasks[0].Resources = { CPU: "1000" };
    await api.submit(job);
    expect(await pageOf(client)).toMatch(/200 OK.*pi/s);
  },
);

test("the users of a job's port leave some tunnels for an admin", async () => {
  const { client } = await serving({});
  for (let n = 0; n < TASK_PORT_TUNNELS_MAX.node; n++) await client.forward({ job: "web" });
  await expect(client.forward({ job: "web" })).rejects.toMatchObject({ code: "ResourceExhausted" });
  expect((await client.nodeFiles("pi")).Items).toEqual([]);
});

test("an agent dials the orchestrator's next address once the first has failed", async () => {
  const { server } = await clusterOf({});
  const urls = [`https://127.0.0.1:${await fixedPort()}`, server.loopback.httpsUrl];
  const https = new HttpsClient(urls, { rejectUnauthorized: false });
  const dial = () => https.dialTunnel("/v1/tunnels/a");
  await expect(dial()).rejects.toThrow("ECONNREFUSED");
  await expect(dial()).rejects.toThrow("needs a member's certificate");
  await expect(dial()).rejects.toThrow("needs a member's certificate");
  https.close();
});
