"""How to turn what Stan and NumPyro give into a fit that can be checked."""

from pathlib import Path

_STAN_CONVERSION = (
    'arviz.from_cmdstanpy(fit, observed_data={"y": y}, constant_data={"x": x}), where the '
    "generated quantities hold y_rep and, for more power, log_lik"
)
_NUMPYRO_CONVERSION = (
    "arviz.from_numpyro(mcmc, posterior_predictive=Predictive(model, mcmc.get_samples())(key, x), "
    'constant_data={"x": x}, log_likelihood=True), where Predictive is not given the response'
)
CONVERSIONS = {
    "cmdstanpy": _STAN_CONVERSION,
    "stan": _STAN_CONVERSION.replace("cmdstanpy", "pystan"),
    "numpyro": _NUMPYRO_CONVERSION,
}
_STAN_HEADER = b"# stan_version_major"


def refuse_unconverted(fit: object) -> None:
    """Raise if ``fit`` is another sampler's own result, or CmdStan's files or their folder."""
    library = type(fit).__module__.partition(".")[0]
    if library in CONVERSIONS:
        raise TypeError(
            f"idata is a {type(fit).__name__} of {library}. Convert it with {CONVERSIONS[library]}."
        )
    given = fit if isinstance(fit, list | tuple) else [fit]
    paths = [Path(x) for x in given if isinstance(x, str | Path)]
    files = (file for x in paths for file in (sorted(x.glob("*.csv")) if x.is_dir() else [x]))
    if found := next(filter(_is_from_cmdstan, files), None):
        raise ValueError(
            f"{str(found)!r} is a CmdStan CSV file, which does not hold the data. Read all the "
            f"chains with fit = cmdstanpy.from_csv({str(found.parent)!r}), and convert them with "
            f'{_STAN_CONVERSION}. Save that with .to_netcdf("fit.nc"). CmdStanPy 2 also needs the '
            "files that CmdStan writes with save_cmdstan_config=true."
        )


def _is_from_cmdstan(file: Path) -> bool:
    if file.suffix.lower() != ".csv" or not file.is_file():
        return False
    with file.open("rb") as stream:
        return _STAN_HEADER in stream.read(100)
