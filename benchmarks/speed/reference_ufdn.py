"""The UFDN paper's training step in unoptimized PyTorch, with the authors' order of passes."""

import torch
from torch.nn import functional


class ReferenceStep:
    def __init__(self, networks):
        self.networks = networks
        self.adversary_optimizer = create_optimizer(networks.adversary)
        self.critic_optimizer = create_optimizer(networks.critic)
        self.autoencoder_optimizer = create_optimizer(networks.encoder, networks.generator)

    def __call__(self, real, source_codes, target_codes, noise, mixing_weights, warmup_fraction):
        """Run one step. `warmup_fraction`, from 0 to 1, scales the weights of the adversarial losses."""
        networks, bce = self.networks, functional.binary_cross_entropy_with_logits

        def encode_batch():
            mean, log_variance = networks.encoder(real).chunk(2, dim=1)
            kl_divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
            return mean + noise * (log_variance / 2).exp(), kl_divergence

        def translate_batch():
            return networks.generator(torch.cat([encode_batch()[0].detach(), target_codes], dim=1))

        update_parameters(self.adversary_optimizer, bce(networks.adversary(encode_batch()[0].detach()), source_codes))

        translated = translate_batch().detach()
        interpolated = (mixing_weights * real + (1 - mixing_weights) * translated).requires_grad_()
        (gradient,) = torch.autograd.grad(networks.critic(interpolated)[:, 0].sum(), interpolated, create_graph=True)
        real_outputs = networks.critic(real)
        wasserstein_loss = networks.critic(translated)[:, 0].mean() - real_outputs[:, 0].mean()
        penalty = 100 * ((gradient.norm(dim=1) - 1) ** 2).mean()
        update_parameters(self.critic_optimizer, bce(real_outputs[:, 1:], source_codes) + wasserstein_loss + penalty)

        latent, kl_divergence = encode_batch()
        critic_outputs = networks.critic(translate_batch())
        update_parameters(
            self.autoencoder_optimizer,
            functional.mse_loss(networks.generator(torch.cat([latent, source_codes], dim=1)), real)
            + 1e-6 * kl_divergence
            + warmup_fraction * bce(networks.adversary(encode_batch()[0]), 1 - source_codes)
            + warmup_fraction * 1e-6 * (bce(critic_outputs[:, 1:], target_codes) - critic_outputs[:, 0].mean()),
        )


def create_optimizer(*networks):
    parameters = [parameter for network in networks for parameter in network.parameters()]
    return torch.optim.Adam(parameters, lr=1e-4, betas=(0.5, 0.999))


def update_parameters(optimizer, loss):
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
