import { expect, onTestFinished, test } from "vitest";
import { readSubmission } from "../../../core/jobfile/schema/job-schema.ts";
import { openLevelStore } from "../../../core/platform/level-store.ts";
import { dockerJob } from "../../../test/support/docker.ts";
import { scratch } from "../../../test/support/environment.ts";
import { ImagePins } from "./image-pins.ts";

test("a service that an agent without pins left running keeps its image until its next generation", async () => {
  const store = await openLevelStore(scratch());
  onTestFinished(() => store.close());
  const { spec } = readSubmission(dockerJob("", { Type: "service" }));
  const assignment = (jobVersion, image) => ({
    execution: { jobId: "app", jobVersion },
    spec,
    image,
  });
  const open = async (idOfTag) => {
    const pins = new ImagePins({ store, heldAssignments: async () => [assignment(2)] });
    await pins.load();
    await pins.adoptEarlier(async (name) => ({ name, id: idOfTag }));
    return pins;
  };
  await open("running");

  // Version 2 only changed Count, so the upgraded orchestrator gives it generation 1.
  const pins = await open("moved");
  expect(pins.get(assignment(2))?.id).toBe("running");
  expect(pins.get(assignment(2, { generation: 1 }))?.id).toBe("running");
  expect(pins.get(assignment(3, { generation: 3 }))).toBeUndefined();
});
