// The Issues and Pull Requests tabs.

import { on } from "./dom.js";

on("change", "#repo-filter", (form) => form.submit());
