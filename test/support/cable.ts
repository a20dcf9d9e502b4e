import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** A TCP proxy on loopback that stands for a link. Its `url` takes the place of the given one. */
export async function cableTo(url) {
  const { protocol, port } = new URL(url);
  const sockets = new Set();
  let state = "whole";
  const server = createServer({ noDelay: true }, (near) => {
    if (state !== "whole") return near.destroy();
    const far = connect({ host: "127.0.0.1", port, noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on("error", () => {}).pipe(to);
      from.on("close", () => {
        sockets.delete(from);
        if (state === "whole") to.destroySoon();
      });
    }
  });
  const reset = () => {
    for (const socket of sockets) socket.destroy();
  };
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    reset();
  });
  return {
    url: `${protocol}//127.0.0.1:${server.address().port}`,
    /** After a silent cut, both ends go on sending into nothing until it is mended. */
    cut({ isSilent }) {
      state = "cut";
      if (isSilent) for (const socket of sockets) socket.unpipe().resume();
      else reset();
    },
    mend() {
      reset();
      state = "whole";
    },
  };
}
