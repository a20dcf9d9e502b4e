import { render } from "preact";
import { App } from "./app.tsx";
import { followLinks } from "./state/location.ts";
import { applyTheme } from "./state/theme.ts";

applyTheme();
followLinks();
render(<App />, document.body);
