"""A local control plane with a stand-in kubelet, and the demo."""
