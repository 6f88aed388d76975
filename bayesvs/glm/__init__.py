"""Logit, probit and count models: fitting, evidence, screening and sampling."""
