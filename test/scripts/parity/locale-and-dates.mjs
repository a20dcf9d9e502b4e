import { showAll } from "./lib/show.mjs";

const date = new Date(Date.UTC(2026, 0, 5, 14, 3, 9));
await showAll(
  () => [
    (1234567.891).toLocaleString(),
    (1234.5).toLocaleString("de-DE"),
    (10n ** 20n + 1n).toLocaleString(),
  ],
  () => (0.256).toLocaleString("en-US", { style: "percent", maximumFractionDigits: 1 }),
  () => [Number.NaN.toLocaleString(), [1000, null, 2000.5].toLocaleString("de")],
  () => [date.toLocaleDateString(), date.toLocaleString("sv-SE", { timeZone: "Asia/Tokyo" })],
  () => [date.toLocaleTimeString("en-GB"), `${date}`, date.toUTCString(), `${new Date("x")}`],
  () => ["b", "A", "é", "a", "Z", "e"].sort((a, b) => a.localeCompare(b)),
  () => ["pi-10", "pi-9"].sort((a, b) => a.localeCompare(b, undefined, { numeric: true })),
  () => ["å", "z", "a"].sort(new Intl.Collator("sv").compare),
  () => [
    date.toLocaleString(),
    date.toLocaleTimeString(),
    date.toTimeString(),
    new Date("x").toLocaleString(),
  ],
  () => [
    date.toLocaleString("de", { month: "long" }),
    date.toLocaleDateString("en-GB", { hour: "2-digit" }),
  ],
  () => [
    date.toLocaleTimeString("fr", { weekday: "short" }),
    date.toLocaleString("en-GB", { timeStyle: "short" }),
  ],
  () => "i".toLocaleUpperCase("tr"),
  () => [1500, 2.5e6].map(new Intl.NumberFormat("en", { notation: "compact" }).format),
  () => new Intl.DateTimeFormat("en-CA", { timeZone: "America/Toronto" }).formatToParts(date),
  () => Intl.DateTimeFormat("en", { timeZone: "Europe/Oslo" }).resolvedOptions().timeZone,
  () => [new Intl.RelativeTimeFormat("en").format(-3, "day"), new Intl.PluralRules("en").select(1)],
  () => new Intl.ListFormat("en").format(new Set(["a", "b", "c"])),
  () => date.toLocaleString("en", { timeZone: "Nowhere" }),
  () => new Intl.NumberFormat("not a locale"),
  () =>
    [
      "2026-01-05",
      "2026-01-05T14:03",
      "2026-01-05 14:03:09",
      "2026-01-05 14:03:09.123456+01:00",
      "2026-01-05T14:03:09+0100",
      "2026-01-05 14:03:09 UTC",
      "2026/01/05 14:03:09",
      "1/5/2026, 2:03:09 PM",
      "Mon, 05 Jan 2026 14:03:09 GMT",
      "Mon Jan  5 14:03:09 2026",
      "Jan  5 14:03:09",
      "05/Jan/2026 14:03:09 +0100",
      "05/Jan/2026:14:03:09 +0100",
      "2026-13-01",
      "2026-02-30",
      "20260105",
    ].map((text) => [text, new Date(text), Date.parse(text)].join(" ")),
);
