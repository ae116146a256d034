"""The gradient's self-check on mixtures of experts, whose output jumps as the experts change."""

import pytest
import torch

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests import zoo
from tests.tiny_models import tokenizer
from tests.zoo_checks import LONG, plain_gradient

pytestmark = pytest.mark.slow

PROMPT = LONG.first(1)
# With these seeds, a token changes experts within the step of the finite difference.
NEAR_A_JUMP = [
    ("mixtral", torch.float32, 3),
    ("mixtral", torch.bfloat16, 3),
    ("mixtral", torch.bfloat16, 5),
    ("phimoe", torch.bfloat16, 11),
]


@pytest.fixture(params=NEAR_A_JUMP, ids=str)
def model(request):
    kind, dtype, seed = request.param
    torch.manual_seed(seed)
    experts = {"num_local_experts": 4, "num_experts_per_tok": 2}
    return zoo.from_config(kind, experts).to(dtype).eval()


def test_a_right_gradient_is_accepted(model):
    found = LanguageModel(model, tokenizer()).instruction_gradient(PROMPT)
    rounding = 1e-4 if model.dtype == torch.float32 else 0.03
    expected = pytest.approx(plain_gradient(model, PROMPT), rel=rounding)
    assert (found.log_prob, found.log_prob_norm) == expected


@pytest.mark.parametrize("share", [0, 0.25, 4])
def test_a_wrong_gradient_is_refused(model, share):
    def pass_on_a_share(_module, _arguments, output):
        return output.detach() + share * (output - output.detach())

    model.model.norm.register_forward_hook(pass_on_a_share)
    with pytest.raises(ib.InputError, match="forward passes give"):
        LanguageModel(model, tokenizer()).instruction_gradient(PROMPT)


def test_no_gradient_is_right_for_an_instruction_beyond_the_window():
    model = zoo.from_config("mixtral", {"sliding_window": 2}).bfloat16().eval()
    found = LanguageModel(model, tokenizer()).instruction_gradient(PROMPT)
    assert found.log_prob_norm == plain_gradient(model, PROMPT)[1] == 0
