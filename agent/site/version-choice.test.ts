import { expect, test } from "vitest";
import { VersionChoice } from "./version-choice.ts";

const BROKERS = {
  modern: () => "accepts",
  refusing: (version) => (version === 5 ? "refuses" : "accepts"),
  silent: (version) => (version === 5 ? "hangs up" : "accepts"),
  "proxy alone": () => "hangs up",
};

/** Connects once. Returns the version, if the connection stays open. */
function dial(choice, broker) {
  const version = choice.next();
  choice.onReached();
  const answer = BROKERS[broker](version);
  if (answer === "refuses") choice.onRefused(1);
  return answer === "accepts" && choice.onAccepted() ? version : undefined;
}

function settle(choice, broker) {
  for (let tries = 0; tries < 5; tries++) {
    const version = dial(choice, broker);
    if (version) return version;
  }
}

test.for([
  ["modern", 5],
  ["refusing", 4],
  ["silent", 4],
])("a %s broker gets version %i, however long its proxy answered alone", ([broker, version]) => {
  for (const hangUps of [0, 1, 2, 3]) {
    const choice = new VersionChoice();
    for (let outage = 0; outage < 2; outage++) {
      for (let n = 0; n < hangUps; n++) dial(choice, "proxy alone");
      expect(settle(choice, broker)).toBe(version);
    }
  }
});
