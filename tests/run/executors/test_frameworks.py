"""Frameworks that start processes or tasks of their own."""

import json

import pytest

pytestmark = pytest.mark.extended

LIGHTNING = """
    import json, lightning, parbo, torch

    torch.set_default_dtype(torch.float64)
    generator = torch.Generator().manual_seed(0)

    class Line(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
        def training_step(self, batch):
            return self.layer(batch).square().mean()
        def on_train_epoch_end(self):
            parbo.report(self.current_epoch + 1, self.layer.bias.abs())
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def objective(params):
        trainer = lightning.Trainer(
            accelerator="cpu", devices=2, strategy=params["strategy"], max_epochs=2,
            logger=False, enable_checkpointing=False,
        )
        draw = torch.rand((), generator=generator)
        trainer.fit(Line(), torch.utils.data.DataLoader(torch.ones(4, 1)))
        return {"value": 1, "draw": draw, "dtype": str(draw.dtype)}

    if __name__ == "__main__":
        strategies = ["ddp", "ddp_spawn"]
        study = parbo.minimize(
            objective, {"strategy": parbo.Choice(strategies)}, sampler="random", workers=2,
            enqueue=[{"strategy": name} for name in strategies],
        )
        steps = [step for step, _ in study.curve(1)]
        own = torch.rand((), generator=generator).item()
        print(json.dumps([study.trials[0].error, study.trials[1].metrics, steps, own]))
    """


def test_lightning_spawns_its_ranks_and_is_told_not_to_start_the_script_again(write, python):
    pytest.importorskip("lightning")
    out, err = python(write("tune.py", LIGHTNING), SLURM_JOB_ID="1", SLURM_NTASKS="4")
    error, metrics, steps, first_draw = json.loads(out)
    assert 'use strategy="ddp_spawn"' in error
    assert (metrics["dtype"], steps) == ("torch.float64", [1, 2])
    assert metrics["draw"] != first_draw
    assert "steps start again" not in err


def test_ray_data_works_while_trials_would_hold_every_cpu(write, python):
    pytest.importorskip("pyarrow")
    script = """
        import parbo, ray

        def objective(params):
            return sum(row["id"] for row in ray.data.range(5).map(lambda row: row).take_all())

        study = parbo.minimize(objective, {"x": parbo.Float(0, 1)}, trials=1, sampler="random")
        print(study.best.value)
        """
    out, _ = python(write("tune.py", script), SLURM_CPUS_ON_NODE="1")
    assert out.split()[-1] == "10.0"
