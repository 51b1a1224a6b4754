// What every page has.

import "./actions.js";
import "./keyboard.js";
import { on } from "./dom.js";

on("pointerover", "time", (time) => (time.title = new Date(time.dateTime).toLocaleString()));
