import { expect, test } from "vitest";
import { webServer } from "../../test/support/servers.ts";
import { DunlinClient } from "./client.ts";

test("the event stream opens at a bare ID, and resumes from the last ID that arrived whole", async () => {
  const replies = [
    'id: 1-a\n\n: ping\n\nid: 2-a\nevent: job\ndata: {"Message":"ø"}\n\nid: 3-a\n\nid: 4-a\neve',
    "id: 9-b\r\nevent: gap\r\ndata: {}\r\n\r\n",
  ];
  const positions = [];
  const server = await webServer((request, response) => {
    positions.push(new URL(request.url, server.url).searchParams.get("after"));
    for (const byte of Buffer.from(replies.shift())) response.write(Buffer.of(byte));
    response.end();
  });
  const items = [];
  for await (const item of new DunlinClient(server.url).events()) {
    items.push(item);
    if (item.type === "gap") break;
  }
  expect(items).toEqual([
    { type: "open" },
    { type: "event", id: "2-a", event: { Message: "ø" } },
    { type: "lost" },
    { type: "open" },
    { type: "gap" },
  ]);
  expect(positions).toEqual([null, "3-a"]);
});
