import { truncateSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { button, card, hasChromium, textOf, useBrowser } from "../support/browser.ts";
import { useCluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, inline, SHELL, wasmJob } from "../support/guests.ts";

describe.runIf(hasChromium())("editing a job in a browser", () => {
  const open = useBrowser({ skipsPauses: true });
  const cluster = useCluster({ name: "pi" });

  const editorOn = (page) => page.getByRole("textbox");
  const notices = (page) => textOf(page.locator(".notice"));
  const choose = (page, name, content) =>
    page
      .locator("input[type=file]")
      .setInputFiles({ name, mimeType: "", buffer: Buffer.from(content) });
  const retype = async (page, before, after) =>
    editorOn(page).fill((await editorOn(page).inputValue()).replace(before, after));
  const stored = async (name) => (await cluster.api.get(`jobs/${name}`)).Job;
  const input = (Target, text) => ({ Source: inline(text), Target });
  /** No node matches, so the job waits. */
  const idle = (Name, word, more) =>
    wasmJob(HELLO, [word], { Name, Type: "daemon", Constraints: ["absent"], ...more });

  async function edit(name, options) {
    const page = await open(cluster, `/jobs/${name}`, options);
    await button(page, "Edit").click();
    await editorOn(page).waitFor();
    return page;
  }

  async function submit(page, version) {
    await button(page, "Submit").click();
    await textOf(page.locator(".heading p")).toContain(`version ${version}`);
  }

  test("a changed file is shown as text, before and after it is submitted", async () => {
    const InputSources = [input("/in/rules.yaml", "limit: 1\n")];
    await cluster.api.submit(idle("compared", "a", { task: { InputSources } }));
    const page = await edit("compared");
    await choose(page, "rules.yaml", "limit: <b>2</b>\ntoken: hunter2\n");
    const showsChange = async (title) => {
      await button(page, "Compare").click();
      await textOf(card(page, title).locator(".removed")).toBe("-limit: 1");
      await textOf(card(page, title).locator(".added").first()).toBe("+limit: <b>2</b>");
      await textOf(card(page, title).locator(".added").last()).toBe("+token: ***");
    };
    await showsChange("Changes");
    await submit(page, 2);
    await showsChange("Changes from version 1");
  });

  test("a new file takes the place of the module or the input of its name", async () => {
    const InputSources = [input("/in/rules.yaml", "old"), input("/in/other", "kept")];
    const params = { EntryModule: { Source: inline(HELLO), Alias: "app" } };
    const commands = ["cat in/rules.yaml", "cat in/other"];
    await cluster.api.run(
      wasmJob(HELLO, commands, { Name: "app", params, task: { InputSources } }),
    );
    const page = await edit("app");
    await choose(page, "app.wasm", SHELL);
    // This input looks like a job.
    await choose(page, "rules.yaml", "tasks: 1, engine: 2, ");
    await button(page, "Remove rules.yaml").waitFor();
    await submit(page, 2);
    await textOf(page.locator(".log")).toContain("tasks: 1, engine: 2, kept");
  });

  test("a file with no clear place holds up Submit, and giving it one changes nothing else", async () => {
    const InputSources = [input("/a/site.conf", "a"), input("/b/site.conf", "b")];
    await cluster.api.submit(idle("watcher", "x", { task: { InputSources } }));
    const before = await stored("watcher");
    const page = await edit("watcher");
    await retype(page, /^/, "# My note\n");
    await choose(page, "next.wasm", SHELL);
    await choose(page, "site.conf", "new");
    await notices(page).toMatch(/does not use next.wasm.*does not use site.conf/);
    expect(await button(page, "Submit").isDisabled()).toBe(true);
    await button(page, "Use as the module").click();
    await notices(page).not.toContain("next.wasm");
    await button(page, "Use as /b/site.conf").click();
    expect(await editorOn(page).inputValue()).toMatch(/^# My note\n/);
    await submit(page, 2);

    const after = await stored("watcher");
    expect(after).toMatchObject({ Type: "daemon", Constraints: before.Constraints });
    const [{ Engine, InputSources: inputs }] = after.Tasks;
    expect(Engine.Params.EntryModule.Source.Params.Size).toBe(SHELL.length);
    expect(inputs.map(({ Source }) => atob(Source.Params.URL.split(",")[1]))).toEqual(["a", "new"]);
  });

  test("a stale draft overwrites a newer version only when told to, however late that version came", async () => {
    const wordOf = async () => (await stored("shared")).Tasks[0].Engine.Params.Parameters[0];
    await cluster.api.submit(idle("shared", "first"));
    const page = await edit("shared");
    await cluster.api.submit(idle("shared", "second"));
    await retype(page, "first", "mine");
    await notices(page).toContain("now at version 2, and this draft is based on version 1");
    expect(await button(page, "Submit").isDisabled()).toBe(true);

    await button(page, "Use this draft anyway").click();
    await notices(page).toContain("It replaces version 2");
    await cluster.api.submit(idle("shared", "third"));
    await button(page, "Submit").click();
    await notices(page).toContain("now at version 3, and this draft is based on version 2");
    expect(await wordOf()).toBe("third");

    await button(page, "Edit version 3").click();
    await expect.poll(() => editorOn(page).inputValue()).toContain("third");
    await button(page, "Restore").click();
    await button(page, "Use this draft anyway").click();
    await submit(page, 4);
    expect(await wordOf()).toBe("mine");
  });

  test("a name that is taken after the check is not overwritten, and a change of type is pointed out", async () => {
    const page = await open(cluster, "/submit");
    await retype(page, "search-logs", "taken");
    await expect.poll(() => button(page, "Submit").isEnabled()).toBe(true);
    await cluster.api.submit(idle("taken", "theirs"));
    await button(page, "Submit").click();
    await notices(page).toContain("Another job has taken the name taken");
    expect((await stored("taken")).Version).toBe(1);
    await button(page, "Use this draft anyway").click();
    await notices(page).toContain("Its type changes from daemon to ops");
  });

  test("the server's warnings are shown on the page that Submit leads to, and on no other", async () => {
    // Edit must give back the same job, with a field that is empty but has a meaning.
    await cluster.api.submit(
      idle("same", "x", { Type: "batch", Gang: {}, task: { Timeouts: { QueueTimeout: "1h" } } }),
    );
    const page = await edit("same");
    await submit(page, 1);
    await notices(page).toContain("same is unchanged and has not ended");
    await page.getByRole("link", { name: "Fleet" }).click();
    await notices(page).not.toContain("unchanged");
  });

  test("a typed draft outlasts a YAML input, a job file, Edit and a reload", async () => {
    await cluster.api.submit(idle("other", "x"));
    const page = await open(cluster, "/submit");
    await editorOn(page).fill("Name: typed-one\n");
    await choose(page, "limits.yaml", "limit: 3\n");
    await button(page, "Remove limits.yaml").click();
    expect(await editorOn(page).inputValue()).toBe("Name: typed-one\n");
    await choose(page, "job.json", JSON.stringify(idle("from-file", "x")));
    await notices(page).toContain("Your earlier draft of typed-one is kept");
    await retype(page, "from-file", "typed-two");

    await page.goto("/jobs/other");
    await button(page, "Edit").click();
    await notices(page).toMatch(/draft of typed-two is kept.*draft of typed-one is kept/);
    // The second click lands on the next draft's button.
    await button(page, "Discard").first().dblclick();
    await button(page, "Restore").click();
    expect(await editorOn(page).inputValue()).toBe("Name: typed-one\n");
    await notices(page).not.toContain("is kept");
  });

  test("only the views that use the YAML library load it, and they try again if that fails", async () => {
    await cluster.api.submit(idle("lazy", "x"));
    const page = await open(cluster, "/assets/icon.svg");
    await page.route("/assets/lazy.js", (route) => route.abort());
    await page.goto("/jobs/lazy");
    await button(page, "Edit").click();
    await textOf(page.getByRole("alert")).toContain("can't be reached");

    await page.unrouteAll();
    await button(page, "Show").click();
    await textOf(page.locator(".source")).toContain("Name: lazy");
  });

  test("a file that is not a module, is too large or was rebuilt is named, and nothing is submitted", async () => {
    const page = await open(cluster, "/submit");
    const [picker, alert] = [page.locator("input[type=file]"), page.getByRole("alert")];
    const path = join(scratch(), "built.wasm");
    writeFileSync(path, "<html>");
    await picker.setInputFiles(path);
    await textOf(alert).toContain("built.wasm is not a WebAssembly module");
    expect(await button(page, "Submit").isDisabled()).toBe(true);
    truncateSync(path, 64 * 1024 * 1024 + 1);
    await picker.setInputFiles(path);
    await textOf(alert).toContain("built.wasm is larger than");

    writeFileSync(path, SHELL);
    await picker.setInputFiles(path);
    await textOf(page.locator("main")).toContain("It would run on 1");
    writeFileSync(path, HELLO);
    utimesSync(path, 1e9, 1e9);
    await button(page, "Submit").click();
    await textOf(alert).toContain("built.wasm has changed since you chose it");
    await picker.setInputFiles(path);
    await submit(page, 1);
    await textOf(page.locator(".log")).toContain("Hello");
  });

  test("in a long job the error stays on the screen and leads to its line, on a desktop and a phone", async () => {
    const page = await open(cluster, "/submit");
    await retype(
      page,
      "Tasks:",
      `${"# A line.\n".repeat(200)}Cuont: 2\n${"#\n".repeat(200)}Tasks:`,
    );
    const isOnScreen = (locator) =>
      locator.evaluate((element) => {
        const { top, bottom } = element.getBoundingClientRect();
        return top >= 0 && bottom <= innerHeight;
      });
    for (const viewport of [
      { width: 1280, height: 720 },
      { width: 360, height: 700 },
    ]) {
      await page.setViewportSize(viewport);
      for (const y of [6000, 0]) {
        await page.evaluate((y) => scrollTo(0, y), y);
        expect(await isOnScreen(page.getByRole("alert"))).toBe(true);
      }
      expect(await isOnScreen(page.locator("mark"))).toBe(false);
      await button(page, "Go to line 204").click();
      expect(await isOnScreen(page.locator("mark"))).toBe(true);
    }
    await page.keyboard.type("#");
    await notices(page).toContain("The job is valid");
  });
});
