import fs from "node:fs";
import { expect, test } from "vitest";
import { following } from "../../test/support/followed-files.ts";

test("a file fires once, and only after its writer has closed it", async () => {
  const camera = await following("*.{jpg,png}", { Each: "file" }).start();
  const writer = fs.openSync(camera.at("slow.jpg"), "w");
  fs.writeSync(writer, "half");
  for (const name of ["quick.png", ".hidden.jpg", "a.txt"]) fs.writeFileSync(camera.at(name), "x");
  fs.symlinkSync(camera.at("a.txt"), camera.at("link.jpg"));
  await camera.passes(4000);
  await camera.gives([camera.at("quick.png")]);
  fs.closeSync(writer);
  await camera.gives(["quick.png", "slow.jpg"].map(camera.at));

  await camera.stop();
  fs.renameSync(camera.at("slow.jpg"), camera.at("renamed.jpg"));
  fs.writeFileSync(camera.at("missed.jpg"), "x");
  await camera.start();
  await camera.gives(["quick.png", "slow.jpg", "missed.jpg"].map(camera.at));
  fs.writeFileSync(camera.at("quick.png"), "another picture");
  await camera.gives(["quick.png", "slow.jpg", "missed.jpg", "quick.png"].map(camera.at));
});

test("From: end skips the files that exist, and a deleted file leaves the checkpoint", async () => {
  const camera = following("**/*.jpg", { Each: "file", From: "end" });
  fs.writeFileSync(camera.at("old.jpg"), "x");
  await camera.start();
  fs.mkdirSync(camera.at("today"));
  fs.writeFileSync(camera.at("today/new.jpg"), "x");
  await camera.gives([camera.at("today/new.jpg")]);
  fs.rmSync(camera.at("today"), { recursive: true });
  await expect
    .poll(async () => [...(await camera.queues.valuesUnder("files/finished/")).keys()])
    .toEqual([camera.at("old.jpg")]);
});
