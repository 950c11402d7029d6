"""Start a search from results that were kept in a spreadsheet."""

from pathlib import Path

import parbo

SPREADSHEET = """\
Oven trials

Temperature;Minutes;Taste;Note
180;30;5,4;
220;25;8,2;good crust
240;40;1,5;burnt
300;10;2,0;too hot for this oven
200;45;6,3;
"""


def taste(params):
    heat, time = (params["temperature"] - 210) / 25, (params["minutes"] - 32) / 10
    return {"taste": 9 - 2.5 * heat**2 - time**2 - 2 * heat * time}


if __name__ == "__main__":
    earlier = Path("parbo-runs/oven.csv")
    earlier.parent.mkdir(exist_ok=True)
    earlier.write_text(SPREADSHEET, encoding="utf-8")

    space = {"temperature": parbo.Float(160, 250), "minutes": parbo.Int(15, 60)}
    # The row at 300 degrees lies outside the space, and is reported.
    study = parbo.optimize(taste, space, goals={"taste": "max"}, trials=10, warm_start=earlier)
    imported = sum(trial.imported for trial in study.trials)
    print(f"{imported} imported; best {study.best.value:.2f} at {study.best.params}")
