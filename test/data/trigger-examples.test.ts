import { existsSync, mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { PathPolicy } from "../../agent/sources/path-policy.ts";
import { readJobFile } from "../../cli/input/job-file.ts";
import { CLOCK_CHECK_MS } from "../../core/model/cron.ts";
import { filesIn, form } from "../support/api.ts";
import { cableTo } from "../support/cable.ts";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot, movableClock, scratch } from "../support/environment.ts";
import { hasMosquitto, siteBroker } from "../support/mosquitto.ts";
import { tapOn } from "../support/servers.ts";
import { CREDENTIALS, hasMinio, useMinio } from "../support/services.ts";

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;
const BUCKET = "my-bucket";

const startOf = (spanMs) => Math.floor(Date.now() / spanMs) * spanMs;
const hourFile = (atMs) => `${new Date(atMs).toISOString().slice(0, 13)}.csv`;

/** One time for the whole fleet. A trigger that waits looks at it as soon as it is moved. */
function fleetTime(startMs) {
  const clock = movableClock();
  const waits = new Set();
  const moveTo = (atMs) => {
    clock.skip(atMs - clock.wallMs());
    for (const end of [...waits]) end();
  };
  function after(delayMs, callback) {
    const cancelTimer = clock.after(delayMs, end);
    function cancel() {
      waits.delete(end);
      cancelTimer();
    }
    function end() {
      cancel();
      callback();
    }
    if (delayMs === CLOCK_CHECK_MS) waits.add(end);
    return cancel;
  }
  moveTo(startMs);
  return { orchestrator: clock, devices: { ...clock, after }, moveTo };
}

/** The agents share this machine, so each gets a root of its own for the path that a job names. */
function useSeparateDisks() {
  const { check } = PathPolicy.prototype;
  beforeAll(() => {
    vi.spyOn(PathPolicy.prototype, "check").mockImplementation(function (asked, writable) {
      const [root] = this.describe()[0].split(`${asked}:`);
      return check.call(this, root + asked, writable);
    });
  });
  afterAll(() => vi.restoreAllMocks());
}

describe.runIf(hasMinio())("the examples with triggers, from their own job files", () => {
  const minio = useMinio();
  useSeparateDisks();
  beforeAll(() => minio.call("PUT", BUCKET));

  /** Its ways to the orchestrator and to S3 can be cut. It has no credentials of its own. */
  async function addDevice(cluster, path, settings) {
    const directory = join(scratch(), path);
    mkdirSync(directory, { recursive: true });
    const s3 = await tapOn(minio.url);
    const { brokerUrl, httpsUrl } = cluster.server.loopback;
    const cables = [await cableTo(brokerUrl), await cableTo(httpsUrl)];
    const options = {
      ...settings,
      allowedPaths: [`${directory}:rw`],
      s3: { endpoint: s3.url },
      addresses: { brokerUrl: cables[0].url, httpsUrls: [cables[1].url] },
    };
    let agent = await cluster.addAgent(options);
    let refusals = 0;
    const device = {
      name: settings.name,
      pathOf: (name) => join(directory, name),
      files: () => filesIn(directory),
      write(files) {
        for (const [name, text] of Object.entries(files)) {
          mkdirSync(dirname(device.pathOf(name)), { recursive: true });
          writeFileSync(device.pathOf(name), text);
        }
      },
      loseS3(isLost = () => true) {
        s3.fault = (request, response) => {
          if (!isLost(request)) return false;
          refusals++;
          response.destroy();
          return true;
        };
      },
      loseUplink() {
        device.loseS3();
        for (const cable of cables) cable.cut({ isSilent: false });
      },
      regainS3() {
        s3.fault = undefined;
      },
      regainUplink() {
        device.regainS3();
        for (const cable of cables) cable.mend();
      },
      triesToUpload: () => expect.poll(() => refusals).toBeGreaterThan(0),
      async reboot() {
        await agent.close();
        refusals = 0;
        agent = await cluster.startAgent({ ...options, directory: agent.directory });
      },
    };
    return device;
  }

  async function fleetOf(agents, path, startMs) {
    const time = fleetTime(startMs);
    const cluster = await clusterOf({}, { clock: time.orchestrator });
    const { api } = cluster;
    await api.ok("PUT", "secrets/s3-key-id", CREDENTIALS.accessKeyId);
    await api.ok("PUT", "secrets/s3-secret-key", CREDENTIALS.secretAccessKey);
    const devices = [];
    for (const [name, settings] of Object.entries(agents))
      devices.push(await addDevice(cluster, path, { name, clock: time.devices, ...settings }));

    async function submit(file) {
      const [{ text, uploads }] = await readJobFile(fromRoot("wasm-examples", file));
      const files = [...uploads].map(([name, bytes]) => ["file", bytes, name]);
      const reply = await api.ok("POST", "jobs", form([["job", String(text)], ...files]));
      expect(reply.Warnings ?? []).toEqual([]);
      return reply.JobID;
    }
    async function schedule(file) {
      const id = await submit(file);
      await expect
        .poll(async () => (await api.get(`jobs/${id}/trigger`)).Items)
        .toMatchObject(devices.map(() => ({ NextRun: expect.any(String) })));
      return id;
    }
    /** How each of a device's runs has ended, in no order. */
    const endingsOn = async (id, { name }) =>
      (await api.executions(id))
        .filter(({ NodeID }) => NodeID === name)
        .map(({ ComputeState }) => ComputeState.Name)
        .filter((state) => state === "Completed" || state === "Failed")
        .sort();
    return { api, time, devices, submit, schedule, endingsOn };
  }

  async function objectsUnder(prefix) {
    const keys = (await minio.keys(BUCKET)).filter((key) => key.startsWith(prefix));
    const read = async (key) => [key.slice(prefix.length), await minio.text(`${BUCKET}/${key}`)];
    return Object.fromEntries(await Promise.all(keys.map(read)));
  }

  describe.runIf(hasMosquitto())("sensors", () => {
    test("alerts go out at once, and each hour's summary reaches S3, with a link or once it is back", async () => {
      const sites = { shed: await siteBroker(), boat: await siteBroker() };
      const allowedTopics = ["sensors/#", "alerts/#:rw"];
      const agentAt = ({ url }) => ({ siteBrokerUrl: url, allowedTopics });
      const earlierMs = startOf(HOUR_MS) - HOUR_MS;
      const { api, time, devices, submit, schedule, endingsOn } = await fleetOf(
        { shed: agentAt(sites.shed), boat: agentAt(sites.boat) },
        "/var/lib/sensors",
        earlierMs + 5 * MINUTE_MS,
      );
      const [shed, boat] = devices;
      const expired = hourFile(earlierMs - 49 * HOUR_MS);
      shed.write({
        [hourFile(earlierMs)]: 't,1,tank\nt,2,tank\nt,-4,a "b",c\nt,2,tank\nt,7',
        [expired]: "t,1,tank\n",
        "0-notes.txt": "not a reading",
      });
      const filter = await submit("sensors/filter.yaml");
      const hourly = await schedule("sensors/hourly.yaml");
      for (const site of Object.values(sites)) await site.process.prints(/ sensors\/#\n/);

      boat.loseUplink();
      for (const reading of ["20", "80", "warm", "80.5"])
        await sites.shed.publish("sensors/boiler", reading);
      for (const reading of ["-3", "99"]) await sites.boat.publish("sensors/engine/oil", reading);
      // Runs keep the order of their messages, and each alert is for the last.
      const alertsAt = (site) => site.on("alerts/").map(([to, text]) => [to, JSON.parse(text)]);
      await expect
        .poll(() => [...alertsAt(sites.shed), ...alertsAt(sites.boat)])
        .toEqual([
          ["alerts/shed/sensors/boiler", { time: expect.any(String), value: 80.5 }],
          ["alerts/boat/sensors/engine/oil", { time: expect.any(String), value: 99 }],
        ]);

      // A guest reads the real clock, whose hour may have ended among the readings.
      const endMs = startOf(HOUR_MS) + HOUR_MS;
      const hours = (endMs - earlierMs) / HOUR_MS;
      async function summaryOf(device, sensor) {
        await expect.poll(() => endingsOn(hourly, device)).toEqual(Array(hours).fill("Completed"));
        const rows = Object.values(await objectsUnder(`sensors/${device.name}/hours/`))
          .flatMap((text) => text.split("\n"))
          .filter((row) => row.startsWith(`"${sensor}",`))
          .map((row) => row.split(",").slice(1).map(Number));
        return {
          readings: rows.reduce((sum, [count]) => sum + count, 0),
          min: Math.min(...rows.map(([, min]) => min)),
          max: Math.max(...rows.map(([, , , max]) => max)),
        };
      }
      time.moveTo(endMs + 5 * MINUTE_MS);
      expect(await summaryOf(shed, "boiler")).toEqual({ readings: 3, min: 20, max: 80.5 });
      expect(await minio.text(`${BUCKET}/sensors/shed/hours/${hourFile(earlierMs)}`)).toBe(
        'sensor,readings,min,mean,max\n"a ""b"",c",1,-4.0,-4.0,-4.0\n"tank",3,1.0,1.667,2.0\n',
      );
      expect(Object.keys(shed.files())).toEqual(
        expect.arrayContaining(["0-notes.txt", hourFile(earlierMs)]),
      );
      expect(existsSync(shed.pathOf(expired))).toBe(false);

      await boat.triesToUpload();
      expect(await objectsUnder("sensors/boat/")).toEqual({});
      boat.regainUplink();
      expect(await summaryOf(boat, "engine/oil")).toEqual({ readings: 2, min: -3, max: 99 });
      await expect
        .poll(async () => (await api.get(`jobs/${filter}/trigger`)).Totals)
        .toEqual({ Runs: 6, Failed: 1, Dropped: 0 });
    });
  });

  describe("nightly-upload", () => {
    async function nightly(agents) {
      // In the past, since certificates are checked against the real clock.
      let noonMs = startOf(DAY_MS) - 7 * DAY_MS + 12 * HOUR_MS;
      const fleet = await fleetOf(agents, "/var/spool/outbox", noonMs);
      const id = await fleet.schedule("nightly-upload/job.yaml");
      return {
        ...fleet,
        id,
        passNight() {
          noonMs += DAY_MS;
          fleet.time.moveTo(noonMs);
        },
        ends: (device, ...endings) =>
          expect.poll(() => fleet.endingsOn(id, device)).toEqual(endings),
      };
    }

    /** What each of a device's runs has stored, by date. */
    async function uploadsOf({ name }) {
      const runs = {};
      for (const [key, text] of Object.entries(await objectsUnder(`uploads/${name}/`))) {
        const [run, file] = key.split("/files/");
        if (file) runs[run] = { ...runs[run], [file]: text };
      }
      return Object.values(runs);
    }

    test("each device's new files are stored and then deleted, night after night", async () => {
      const { devices, passNight, ends } = await nightly({ a: {}, b: {}, idle: {} });
      const [a, b, idle] = devices;
      const first = { "log.txt": "a, first", "camera/1.jpg": "x".repeat(300_000), empty: "" };
      a.write(first);
      b.write({ "log.txt": "b, first" });
      passNight();
      for (const device of devices) await ends(device, "Completed");
      expect(devices.map((device) => device.files())).toEqual([{}, {}, {}]);

      a.write({ "log.txt": "a, second" });
      passNight();
      for (const device of devices) await ends(device, "Completed", "Completed");
      expect(await uploadsOf(a)).toEqual([first, { "log.txt": "a, second" }]);
      expect(await uploadsOf(b)).toEqual([{ "log.txt": "b, first" }]);
      expect(await uploadsOf(idle)).toEqual([]);
      expect(a.files()).toEqual({});
    });

    test("without a link the files stay, through a reboot, and only the unchanged go once it is back", async () => {
      const { devices, passNight, ends } = await nightly({ away: {}, home: {} });
      const [away, home] = devices;
      const taken = { same: "1", grown: "2", disguised: "3" };
      // As `cp -p` leaves it, or a card whose times are coarse.
      const disguise = () => utimesSync(away.pathOf("disguised"), 1e9, 1e9);
      for (const device of devices) device.write(taken);
      disguise();
      away.loseUplink();
      passNight();
      await ends(home, "Completed");
      await away.triesToUpload();
      await away.reboot();
      await away.triesToUpload();
      expect(away.files()).toEqual(taken);
      expect(await uploadsOf(away)).toEqual([]);

      const since = { grown: "22", disguised: "4", late: "5" };
      away.write(since);
      disguise();
      away.regainUplink();
      await ends(away, "Completed");
      expect(await uploadsOf(away)).toEqual([taken]);
      expect(away.files()).toEqual(since);

      passNight();
      await ends(away, "Completed", "Completed");
      expect(await uploadsOf(away)).toEqual([taken, since]);
      expect(away.files()).toEqual({});
    });

    test.for(["stays up", "reboots"])(
      "after nights without a link, each file is sent once and at once, if the device %s",
      async (how) => {
        const { devices, passNight, ends } = await nightly({ [how.replace(" ", "-")]: {} });
        const [device] = devices;
        device.loseUplink();
        device.write({ monday: "1" });
        passNight();
        await device.triesToUpload();
        if (how === "reboots") {
          await device.reboot();
          await device.triesToUpload();
        }
        device.write({ tuesday: "2" });
        passNight();
        device.regainUplink();
        await ends(device, "Completed", "Completed");
        expect(await uploadsOf(device)).toEqual([{ monday: "1" }, { tuesday: "2" }]);
        expect(device.files()).toEqual({});
      },
    );

    test("an upload that S3 takes only part of deletes nothing, and the next night sends it all", async () => {
      const { devices, passNight, ends } = await nightly({ unlucky: { uploadPatienceMs: 0 } });
      const [device] = devices;
      const files = { first: "1", second: "2" };
      device.write(files);
      device.loseS3(({ url }) => url.includes("/second"));
      passNight();
      await ends(device, "Failed");
      expect(device.files()).toEqual(files);

      device.regainS3();
      passNight();
      await ends(device, "Completed", "Failed");
      expect((await uploadsOf(device)).at(-1)).toEqual(files);
      expect(device.files()).toEqual({});
    });
  });
});
