import { json } from "node:stream/consumers";
import { afterEach, beforeAll, describe, expect, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { gate, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { dockerJob, hasDocker, REGISTRY, useDocker } from "../support/docker.ts";

const APP = `${REGISTRY}/app`;
const [ONE, TWO] = [`${APP}:one`, `${APP}:two`];
const ANSWER_MS = 10_000;

describe.skipIf(!hasDocker())("A tag that is moved", () => {
  const docker = useDocker("tags", { hasRegistries: true });
  const settings = (more) => ({
    dockerSockets: [docker.socket],
    allowedAddresses: ["127.0.0.1"],
    ...more,
  });
  beforeAll(() => {
    for (const name of [ONE, TWO]) docker.publish(name);
  });
  afterEach(() => expect.poll(docker.containers).toEqual([]));

  test("is resolved for each run of a job, and the cached image runs if the registry does not answer", async () => {
    let fault: ((response) => void) | undefined;
    let isHurried = false;
    const socket = docker.front({
      "/images/create": async (response, ask) =>
        fault ? fault(response) : (await ask()).pipe(response),
    });
    const clock = {
      ...systemClock,
      after: (ms, ring) => systemClock.after(isHurried && ms === ANSWER_MS ? 100 : ms, ring),
    };
    const { api } = await clusterOf({ pi: settings({ dockerSockets: [socket], clock }) });
    const run = async () => {
      const reply = await api.run(dockerJob("cat /name", { params: { Image: APP } }));
      const { Items } = await api.get(`jobs/${reply.JobID}/history`);
      const history = Items.map(({ Event }) => Event.Message).join("\n");
      return { ran: [stdoutOf(reply), runOf(reply).Image.Digest], history };
    };
    const first = docker.moveTag("app", "latest", "one");
    expect((await run()).ran).toEqual([ONE, first]);
    const second = docker.moveTag("app", "latest", "two");
    expect(await run()).toEqual({
      ran: [TWO, second],
      history: expect.stringContaining(`${APP}@${second}`),
    });

    docker.moveTag("app", "latest", "one");
    fault = (response) => response.writeHead(500).end('{"message":"connection refused"}');
    expect(await run()).toEqual({
      ran: [TWO, second],
      history: expect.stringMatching(/Using the cached .*connection refused/),
    });
    [fault, isHurried] = [() => {}, true];
    expect(await run()).toEqual({
      ran: [TWO, second],
      history: expect.stringMatching(/Using the cached .*did not answer within 10s/),
    });
  });

  /** Docker as it is with the containerd image store, where every image has a digest, which is its ID. */
  function withContainerdStore(name, pulls) {
    return docker.front({
      async [`/images/${name}/json`](response, ask) {
        const image = await json(await ask());
        response.end(JSON.stringify({ ...image, RepoDigests: [`${APP}@${image.Id}`] }));
      },
      async "/images/create"(response, ask) {
        pulls.push(new URL(response.req.url, "http://docker").searchParams.get("fromImage"));
        const reply = await ask();
        reply.pipe(response.writeHead(reply.statusCode));
      },
    });
  }

  test.for([
    ["own", false],
    ["own-with-digest", true],
  ])("does not replace the image :%s that the node's owner loaded", async ([tag, hasDigest]) => {
    const Image = `${APP}:${tag}`;
    docker.moveTag("app", tag, "one");
    docker.load(Image);
    const pulls = [];
    const socket = hasDigest ? withContainerdStore(Image, pulls) : docker.socket;
    const { api } = await clusterOf({ pi: settings({ dockerSockets: [socket] }) });
    for (let runs = 0; runs < (hasDigest ? 2 : 1); runs++) {
      const reply = await api.run(dockerJob("cat /name", { params: { Image } }));
      expect(stdoutOf(reply)).toBe(Image);
      expect(runOf(reply).Image).toEqual({ Name: Image, ID: expect.stringMatching(/^sha256:/) });
    }
    expect(pulls).toEqual(hasDigest ? [expect.stringContaining(`${APP}@sha256:`)] : []);
  });

  test("changes a daemon's image only at a rerun, and a revert brings the old one back", async () => {
    const Image = `${APP}:stable`;
    const door = gate();
    const own = settings({ allowedPaths: [`${door.directory}:rw`] });
    const cluster = await clusterOf({ pi: own });
    const { api } = cluster;
    const starts = () => (door.files().starts ?? "").split("\n").slice(0, -1);
    const script = "trap exit TERM; echo $(cat /name) >> /gate/starts; sleep 999 & wait";
    const app = { Name: "app", Type: "daemon", Update: { HealthyAfter: "10ms" }, task: door.task };
    const first = docker.moveTag("app", "stable", "one");
    await api.submit(dockerJob(script, { ...app, params: { Image } }));
    await expect.poll(starts).toEqual([ONE]);

    // The tag moves on the node too, and then the node reboots.
    docker.moveTag("app", "stable", "two");
    docker.cli("pull", Image);
    await cluster.nodes.pi.close();
    docker.cli("rm", "--force", ...docker.containers());
    await cluster.restart(cluster.nodes.pi, own);
    await expect.poll(starts).toEqual([ONE, ONE]);

    await api.ok("PUT", "jobs/app/rerun", {});
    await expect.poll(starts).toEqual([ONE, ONE, TWO]);
    await expect
      .poll(async () => (await api.executions("app")).at(-1).ComputeState.Message)
      .toContain("healthy");

    // A node that lacks the old image gets it by the digest that the orchestrator has kept.
    await expect.poll(() => docker.containers().length).toBe(1);
    docker.cli("rmi", `${APP}@${first}`);
    await api.ok("POST", "jobs/app/revert", { JobVersion: 1 });
    await expect.poll(starts).toEqual([ONE, ONE, TWO, ONE]);

    await api.ok("DELETE", "jobs/app");
  });

  test("has one digest on every node, although it moves before a node joins", async () => {
    const Image = `${APP}:fleet`;
    const cluster = await clusterOf({ pi: settings() });
    const { api } = cluster;
    const digests = async () => (await api.executions("app")).map(({ Image }) => Image?.Digest);
    const first = docker.moveTag("app", "fleet", "one");
    const app = { Name: "app", Type: "daemon", GracePeriod: "0s", params: { Image } };
    await api.submit(dockerJob("sleep 999", app));
    await expect.poll(digests).toEqual([first]);
    docker.moveTag("app", "fleet", "two");
    await cluster.addAgent({ name: "late", ...settings() });
    await expect.poll(digests).toEqual([first, first]);
    await api.ok("DELETE", "jobs/app");
  });

  test("to a broken image fails the rollout, which goes back to the image that worked", async () => {
    const door = gate();
    const { api } = await clusterOf({ pi: settings({ allowedPaths: [`${door.directory}:rw`] }) });
    const starts = () => (door.files().starts ?? "").split("\n").slice(0, -1);
    const script =
      "trap exit TERM; echo $(cat /name) >> /gate/starts; grep -q one /name || exit 1; sleep 999 & wait";
    docker.moveTag("app", "risky", "one");
    const params = { Image: `${APP}:risky` };
    await api.submit(dockerJob(script, { Name: "app", Type: "daemon", task: door.task, params }));
    await expect.poll(starts).toEqual([ONE]);
    docker.moveTag("app", "risky", "two");
    await api.ok("PUT", "jobs/app/rerun", {});
    await expect.poll(starts).toEqual([ONE, TWO, ONE]);
    await api.ok("DELETE", "jobs/app");
  });
});
