import { expect, test } from "vitest";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
/** No setting allows it, so its notifications are stored and never sent. */
const Notifications = [{ On: "NodeOffline", URL: "https://hooks.invalid/" }];

const stored = ({ hub: { disk } }, prefix) => disk.keys(prefix).map((key) => disk.read(key));
const reportedOffline = (fleet) =>
  stored(fleet, "feed/")
    .flatMap(({ events }) => events)
    .filter(({ State }) => State === "Offline")
    .map(({ NodeID }) => NodeID);

async function act(fleet, work, ms) {
  const done = work(fleet.orchestrator);
  await fleet.time.advance(ms);
  await done;
}

test("a node has the whole allowance to connect, from when it joins or is approved", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const join = (id, membership) => {
    const node = { ...fleet.hub.disk.read("node/n0"), id, keyId: `key-${id}`, membership };
    const trigger = { type: "node-enrolled", node };
    return act(fleet, ({ writer }) => writer.write((each) => each.evaluate(trigger)), SECOND);
  };
  await join("approved", "PENDING");
  await fleet.time.advance(10 * MINUTE);
  await join("joined", "APPROVED");
  await act(fleet, ({ nodeRegistry }) => nodeRegistry.approve("approved", "a test"), 110 * SECOND);
  expect(reportedOffline(fleet)).toEqual([]);
  await fleet.time.advance(MINUTE);
  expect(reportedOffline(fleet).sort()).toEqual(["approved", "joined"]);

  await act(fleet, ({ nodeRegistry }) => nodeRegistry.revoke("joined", "a test"), SECOND);
  expect(fleet.hub.disk.keys("offline/")).toEqual(["offline/key-approved"]);
});

test("a job hears of a lost node once, however many of its partitions were there", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const Disconnect = { ReplaceAfter: "10s" };
  await fleet.submit({ Count: 3, CPU: 0.1, ms: 1e9, Disconnect, Notifications });
  await fleet.time.advance(SECOND);
  fleet.crash(fleet.nodes[0]);
  await fleet.time.advance(10 * MINUTE);
  expect(stored(fleet, "notification/")).toMatchObject([{ type: "NodeOffline" }]);
});
