import pytest

import plait
from plait.sources.config import SourceConfig
from plait.sources.kinds import wrapper_for


@pytest.mark.parametrize(
    "form",
    [
        "x://me:{}@db/shop",
        "x://me:{}@db:1521:shop",
        "x://db/shop?PWD={}&a=b",
        "x://db?tlscertificatekeyfilepassword={}",
    ],
)
@pytest.mark.parametrize("password", [None, "other"])
def test_an_error_that_quotes_the_url_hides_its_password(form, password):
    config = SourceConfig("s", form.format("hunter%402"), password=password)
    assert str(config.error(plait.Error, f"{config.url} with hunter@2")) == f"{form.format('***')} with ***"


@pytest.mark.parametrize("password", ["p@ss?word", "12?word", "p@ss/wo?rd"])
def test_no_part_of_an_unescaped_password_passes_for_an_option(password):
    address = SourceConfig("s", f"postgresql://me:{password}@db/shop").address()
    assert (address.password, address.place, address.options) == (password, "db", {})


@pytest.mark.parametrize("url", ["Server=db;Password=hunter2", "DSN=db;PWD=hunter2"])
def test_a_connection_string_is_not_shown_as_a_missing_file(url):
    with pytest.raises(plait.ProgrammingError, match="is not of the form") as caught:
        wrapper_for(SourceConfig("s", url))
    assert "hunter2" not in str(caught.value)
