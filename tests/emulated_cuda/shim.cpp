// Lets a CPU build of torch hold tensors whose device is cuda:0. Their memory is the host's.
// This is compiled against torch's C++ ABI, so it belongs to the tests and must never be shipped.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/TensorImpl.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace {

const c10::Device GPU(c10::kCUDA, 0), HOST(c10::kCPU);

// One device with one stream, on which all work is done by the time its call returns.
struct DeviceGuard : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  c10::Device exchangeDevice(c10::Device) const override { return GPU; }
  c10::Device getDevice() const override { return GPU; }
  c10::Stream getStream(c10::Device) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, GPU); }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void record(void**, const c10::Stream&, const c10::DeviceIndex, const c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};

// What ATen and autograd ask before they touch a CUDA device.
struct Hooks : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return 1; }
  c10::DeviceIndex getCurrentDevice() const override { return 0; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

// A subclass, since a tensor's device is a protected member.
struct RelabelledTensor : c10::TensorImpl {
  void set_device(c10::Device device) {
    _change_backend_component_keys(device);
    device_opt_ = device;
  }
};

}  // namespace

extern "C" void install() {
  c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new DeviceGuard);
  // torch has made its hooks by now and has no way to replace them, so ours are built in their place.
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
}

extern "C" void relabel_storage(c10::StorageImpl* storage, bool on_gpu) {
  storage->_mutable_data_ptr_no_checks().unsafe_set_device(on_gpu ? GPU : HOST);
}

extern "C" void relabel_tensor(c10::TensorImpl* tensor, bool on_gpu) {
  static_cast<RelabelledTensor*>(tensor)->set_device(on_gpu ? GPU : HOST);
  if (tensor->has_storage()) relabel_storage(tensor->storage().unsafeGetStorageImpl(), on_gpu);
}
