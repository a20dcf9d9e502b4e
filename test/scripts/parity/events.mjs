import EventEmitter, { on, once } from "node:events";
import { collect, showAll } from "./lib/show.mjs";

class Sensor extends EventEmitter {}
const sensor = new Sensor();
const soon = (name, ...args) => setTimeout(() => sensor.emit(name, ...args));
const log = (value) => console.log("on", value);
sensor.on("value", log).once("value", (value) => console.log("once", value));
sensor.prependListener("value", () => console.log("first"));

await showAll(
  () => [sensor.emit("value", 1), sensor.off("value", log).emit("value", 2), sensor.emit("none")],
  () => [sensor.eventNames(), sensor.listenerCount("value"), sensor instanceof EventEmitter],
  () => sensor.removeAllListeners().emit("error", new RangeError("unheard")),
  () => soon("ready", 1, 2) && once(sensor, "ready"),
  () => soon("error", new TypeError("bad")) && once(sensor, "ready"),
  () => once(sensor, "ready", { signal: AbortSignal.abort() }),
  () =>
    soon("row", 1) &&
    soon("row", 2) &&
    soon("end") &&
    collect(on(sensor, "row", { close: ["end"] })),
  () => {
    const controller = new AbortController();
    setTimeout(() => controller.abort());
    return collect(on(sensor, "row", { signal: controller.signal }));
  },
  () => sensor.eventNames(),
);
