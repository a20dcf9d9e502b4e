import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { fixedPort, serve } from "../support/processes.ts";

test.for(runtimes().filter(({ executable }) => executable))(
  "one port serves enrolment, MQTT and blobs on $name",
  async (runtime) => {
    const port = String(await fixedPort());
    const ports = ["--api-port", "0", "--https-port", port, "--mqtt-port", port];
    const server = await serve(["up", "--data-dir", scratch(), "--name", "pi", ...ports], {
      runtime,
    });
    const { JobID } = await server.api.run(wasmJob(SHELL, ["flood 50000"]));
    expect(await server.api.logs(JobID)).toHaveLength(50_000);
    await server.api.changeNode("pi", "reject");
    await server.prints(/has been rejected/);
    expect(await server.kill("SIGTERM")).toMatchObject({ code: 0 });
  },
);

test("a hello that comes in pieces finds its server, and what is not TLS is turned away", async () => {
  const port = await fixedPort();
  const cluster = await clusterOf({}, { httpsPort: port, mqttPort: port });
  const trickle = createServer((near) => {
    const far = connect({ port, host: "127.0.0.1", noDelay: true }).on("error", () => {});
    near.on("error", () => {}).on("close", () => far.destroy());
    far.pipe(near);
    near.once("data", async (hello) => {
      near.pause();
      for (const [from, to] of [[0, 2], [2, 90], [90]]) {
        far.write(hello.subarray(from, to));
        await new Promise((resolve) => setTimeout(resolve, 20));
      }
      near.pipe(far);
    });
  });
  await once(trickle.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void trickle.close());
  const address = `127.0.0.1:${trickle.address().port}`;
  await cluster.addAgent({
    addresses: { httpsUrls: [`https://${address}`], brokerUrl: `mqtts://${address}` },
  });

  const plain = connect(port, "127.0.0.1")
    .on("error", () => {})
    .resume();
  plain.write("GET / HTTP/1.1\r\n\r\n");
  await new Promise((resolve) => plain.once("close", resolve));
  expect(stdoutOf(await cluster.api.run(wasmJob(HELLO, ["port"])))).toBe("Hello, port!\n");
});
